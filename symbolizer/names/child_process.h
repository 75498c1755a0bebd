#pragma once

#include <sys/types.h>

#include <memory>

#include "base/fd.h"

namespace mlbpf {

// A copy of this program that serves requests on a socket, and is killed with this object. It is in
// a session of its own, out of a terminal's reach, and inherits no other descriptor.
class ChildProcess {
 public:
  static absl::StatusOr<std::unique_ptr<ChildProcess>> Start(uint64_t memory_limit);
  ~ChildProcess();

  pid_t pid() const { return pid_; }
  int socket() const { return socket_.get(); }

 private:
  ChildProcess(pid_t pid, Fd socket);

  pid_t pid_;
  Fd pidfd_;  // Once another waiter has reaped the child, its pid may be someone else's.
  Fd socket_;
};

}  // namespace mlbpf
