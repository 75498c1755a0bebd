// Where mlbpf-memcheck's text or XML goes: to a descriptor, to one file, or to a file for each
// process.
#pragma once

#include <sys/types.h>

#include <map>
#include <string>
#include <string_view>

#include "base/fd.h"
#include "base/status.h"
#include "memcheck/options.h"

namespace mlbpf {

class LogFiles {
 public:
  explicit LogFiles(LogPlace place) : place_(std::move(place)) {}

  // It expands %p, %n, %q{NAME} and %%. The result is empty for a descriptor.
  absl::StatusOr<std::string> PathFor(pid_t pid);
  // The first write to a file empties it.
  absl::Status Write(pid_t pid, std::string_view text);

 private:
  const LogPlace place_;
  std::map<pid_t, int> numbers_;
  // The command's stays open, since it may be a FIFO, or the command may remove its folder.
  std::map<std::string, Fd> opened_;
};

}  // namespace mlbpf
