// For --watch-site: keeps a watchpoint on the first byte behind each of one program's newest
// blocks.
#pragma once

#include <deque>

#include "probes/probed_process.h"
#include "probes/watchpoint.h"

namespace mlbpf {

class OverflowWatchpoints {
 public:
  OverflowWatchpoints(ProbeMaps& maps, const ProbedProcess& process)
      : maps_(maps), process_(process) {}
  OverflowWatchpoints(const OverflowWatchpoints&) = delete;
  ~OverflowWatchpoints();

  // Lets the waiting thread go on. After a failure its stack is asked about no more.
  absl::Status Answer(const WatchRequest& request, bool wanted);

 private:
  absl::Status Watch(const WatchRequest& request);
  void Unlist(const Watchpoint& watchpoint);

  ProbeMaps& maps_;
  const ProbedProcess& process_;
  uint64_t task_group_ = 0;
  size_t registers_ = 4;
  std::deque<Watchpoint> watchpoints_;  // Oldest first.
};

// How many allocations went on without an answer.
int64_t CountUnwatchedBlocks(ProbeMaps& maps);

}  // namespace mlbpf
