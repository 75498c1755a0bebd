#pragma once

#include <string>

#include "mlbpf/testing.h"

namespace mlbpf::testing {

// The process `pid` of mlbpf's JSON report. Throws unless its counts are complete.
Snapshot ParseReport(const std::string& report, pid_t pid);

}  // namespace mlbpf::testing
