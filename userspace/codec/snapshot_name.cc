#include "codec/snapshot_name.h"

#include "absl/strings/numbers.h"

namespace mlbpf {

absl::Status CheckSnapshotName(const std::string& name) {
  int64_t number = 0;
  if (name.empty() || name == "first" || name == "last" || name.starts_with('-') ||
      name.find('@') != std::string::npos || absl::SimpleAtoi(name, &number)) {
    return WithHint(absl::InvalidArgumentError("'" + name + "' cannot name a snapshot"),
                    "A name is not first, last or a number, has no @, and does not start with -.");
  }
  return absl::OkStatus();
}

}  // namespace mlbpf
