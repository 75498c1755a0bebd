// Where separate debug files may be. This runs with privileges, on names that a target chose.
#pragma once

#include <string>
#include <vector>

#include "base/fd.h"
#include "symbolizer/names/protocol.h"

namespace mlbpf {

struct DebugPath {
  int root_fd;  // -1 for our own root directory.
  std::string path;
};

// In the order to try them. `referrer` is the path of the file that wants another.
std::vector<DebugPath> DebugFilePaths(const WantedFile& wanted, const std::string& referrer,
                                      int target_root_fd,
                                      const std::vector<std::string>& debug_dirs);

// The same for a split unit: the module's package, and then the unit's own file.
std::vector<DebugPath> SplitUnitPaths(const WantedUnit& unit, const std::string& module,
                                      int target_root_fd,
                                      const std::vector<std::string>& debug_dirs);

// Opens only a regular file, and follows no link out of the root directory. The error is
// kNotFound only if no such file is there.
absl::StatusOr<Fd> OpenDebugFile(const DebugPath& place);

}  // namespace mlbpf
