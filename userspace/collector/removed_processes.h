// The processes that `mlbpf ctl remove` has named. They are kept in a file, so that a service that
// is started again does not probe them.
#pragma once

#include <sys/types.h>

#include <set>
#include <string>

#include "base/status.h"

namespace mlbpf {

class RemovedProcesses {
 public:
  static std::string PathBeside(const std::string& output) {
    return output.empty() ? "" : output + ".removed";
  }
  // With an empty path nothing is kept. The file exists only while it has something to say.
  static absl::StatusOr<RemovedProcesses> Load(std::string path);

  bool empty() const { return lines_.empty(); }
  bool Contains(pid_t pid) const;
  absl::Status Set(pid_t pid, bool is_removed);

 private:
  explicit RemovedProcesses(std::string path) : path_(std::move(path)) {}

  absl::Status Save();

  std::string path_;
  std::set<std::string> lines_;  // Each has a pid, the time at which it started, and the boot's id.
};

}  // namespace mlbpf
