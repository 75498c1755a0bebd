// The flags of the service's budget and rules.
#pragma once

#include <optional>

#include "app/command.h"
#include "collector/monitor_policy.h"

namespace mlbpf {

void AddPolicyFlags(Flags& flags, MonitorPolicy* policy);

// The --budget of `attach`. Without it, there is no policy.
void AddBudgetFlag(Flags& flags, std::optional<MonitorPolicy>* policy);

}  // namespace mlbpf
