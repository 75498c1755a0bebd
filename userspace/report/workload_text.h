// Who a process is, as the outputs give it.
#pragma once

#include <nlohmann/json.hpp>
#include <string>

#include "model/snapshot.h"

namespace mlbpf {

// "billing.service", or "pid 1 in container billing of pod shop/billing-7d9". It is printable, and
// empty if there is nothing to tell.
std::string DescribeWorkload(const Workload& workload);

// Adds the keys unit, user, inner_pid and container.
void AddWorkloadJson(const Process& process, nlohmann::ordered_json& json);

}  // namespace mlbpf
