#pragma once

#include <string>

#include "base/status.h"

namespace mlbpf {

// Refuses a name by which a user could not pick the snapshot.
absl::Status CheckSnapshotName(const std::string& name);

}  // namespace mlbpf
