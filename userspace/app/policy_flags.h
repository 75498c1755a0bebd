// The flags of the service's budget and rules.
#pragma once

#include "app/command.h"
#include "collector/monitor_policy.h"

namespace mlbpf {

void AddPolicyFlags(Flags& flags, MonitorPolicy* policy);

}  // namespace mlbpf
