// What the service asks of whatever follows all of the machine's processes for it.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "session/capture_loop.h"
#include "session/policy.h"

namespace mlbpf {

struct WatchStatus {
  bool exact = false;  // Then only the counts and the shortages are set.
  double budget = 0;
  double trap_seconds = 0;
  double stepped_trap_seconds = 0;
  double share_used = 0;  // Of all processors' time, by the budgeted processes' traps.
  int max_probed = 0;
  int traced = 0;
  int sampled = 0;
  int counters = 0;
  std::vector<std::string> shortages;  // What mlbpf has run out of.
};

class Watch : public Driver {
 public:
  // Within the policy's budget, unless the session probes files for everyone.
  // The processes that were removed are kept in a file named after `output`, unless that is empty.
  static absl::StatusOr<std::unique_ptr<Watch>> Start(Session& session, Policy policy,
                                                      const std::string& output);

  virtual void SetPolicy(Policy policy) = 0;
  // Pins a process to exact tracing, or leaves it to counters, whatever the rules say.
  virtual absl::Status Add(pid_t pid) = 0;
  virtual absl::Status Remove(pid_t pid) = 0;
  virtual WatchStatus Status() const = 0;

  bool Done() const override { return false; }
};

}  // namespace mlbpf
