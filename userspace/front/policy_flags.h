// The flags of the service's budget and rules.
#pragma once

#include "front/command.h"
#include "session/policy.h"

namespace mlbpf {

void AddPolicyFlags(Flags& flags, Policy* policy);

}  // namespace mlbpf
