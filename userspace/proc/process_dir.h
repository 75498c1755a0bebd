// One process's or thread's directory under a /proc, which tests may replace with plain files.
#pragma once

#include <sys/types.h>

#include <map>
#include <string>
#include <vector>

#include "base/fd.h"

namespace mlbpf {

class ProcessDir {
 public:
  // `id` may be any thread: once the main thread has exited, only the others show the memory.
  explicit ProcessDir(pid_t id, std::string root = "/proc") : id_(id), root_(std::move(root)) {}

  pid_t id() const { return id_; }
  const std::string& root() const { return root_; }
  std::string Path(const std::string& entry) const;
  absl::StatusOr<std::string> Read(const std::string& entry) const { return ReadFile(Path(entry)); }
  absl::StatusOr<std::string> ReadLink(const std::string& entry) const;
  // The numbered entries of a folder such as "task" or "fd", in the kernel's order.
  absl::StatusOr<std::vector<int>> List(const std::string& folder) const;
  // The "Key: value" lines of the status file.
  absl::StatusOr<std::map<std::string, std::string>> Status() const;

 private:
  pid_t id_;
  std::string root_;
};

absl::StatusOr<std::vector<pid_t>> ListProcesses(const std::string& root = "/proc");

// The oldest thread of the process that has not exited, other than `except`. 0 if there is none.
pid_t OldestLiveThread(pid_t pid, pid_t except = 0);

}  // namespace mlbpf
