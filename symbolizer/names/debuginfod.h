// Fetches debug files from the servers of DEBUGINFOD_URLS, with debuginfod's own client. That runs
// in a process of its own, which can be ended at any time and is not the confined reader.
#pragma once

#include <atomic>
#include <string>

#include "base/fd.h"

namespace mlbpf {

bool HasDebuginfodServers();

// The error is kNotFound if no server has the file. All fetches share an allowance of time, and any
// thread may make one. Setting `cancelled` ends it.
absl::StatusOr<Fd> FetchDebugFile(const std::string& build_id, const std::atomic<bool>& cancelled);

// In the process that fetches, this never returns.
void FetchIfDebuginfodChild(int argc, char** argv);

}  // namespace mlbpf
