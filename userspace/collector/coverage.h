// Puts into words how much of a process the probes see.
#pragma once

#include <string>

#include "base/status.h"
#include "collector/options.h"
#include "model/snapshot.h"
#include "probes/options.h"
#include "probes/probed_process.h"
#include "proc/process_dir.h"

namespace mlbpf {

// Says why the process is not traced as it was asked to be, with a hint.
absl::Status CheckTraced(const ProbedProcess& probed, const ProbeOptions& options);

// Sets the allocators, the coverage with its reason, and whether the tracing has failed.
void SetCoverage(const ProbedProcess& probed, const CollectorOptions& options, Process& process);

// For a process with GLib's slices, says that they hide its leaks, unless they are turned off.
std::string DescribeGlibSlices(const ProcessDir& thread);

}  // namespace mlbpf
