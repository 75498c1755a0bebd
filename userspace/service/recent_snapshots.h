// Lets a service that is started again go on from where the last one was.
#pragma once

#include <string>

#include "absl/functional/function_ref.h"
#include "model/snapshot.h"

namespace mlbpf {

// Visits the last snapshots that a service took on this boot, oldest first, and as many as can be
// read in about two seconds. A history that cannot be read has none.
void ReadRecentSnapshots(const std::string& path, absl::FunctionRef<void(Snapshot)> visit);

}  // namespace mlbpf
