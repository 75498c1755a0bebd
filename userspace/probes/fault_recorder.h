// Records which stack first touches each page of a process. bpf/faults.h is the other end.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <map>
#include <utility>
#include <vector>

#include "base/fd.h"
#include "base/status.h"
#include "probes/events.h"
#include "probes/probe_maps.h"

namespace mlbpf {

// The latest fault on a page.
struct PageTouch {
  uint64_t address = 0;
  StackId stack{};
  uint64_t time_ns = 0;
  int64_t pages = 1;  // How many it stands for.
};

// Empties the map in which the faults of all programs are noted, and keeps them apart.
class TouchQueue {
 public:
  explicit TouchQueue(ProbeMaps& maps) : maps_(maps) {}

  void Open(ProgramId program) { waiting_[program]; }
  void Close(ProgramId program) { waiting_.erase(program); }
  // Call it about once a second.
  void Drain();
  // Gives what has been drained since the last call, in any order.
  std::vector<PageTouch> Take(ProgramId program) { return std::exchange(waiting_.at(program), {}); }

 private:
  ProbeMaps& maps_;
  std::map<ProgramId, std::vector<PageTouch>> waiting_;
};

// The faults of one program's own code. Those that the kernel takes for it, as in read(), have no
// user registers and are left out.
class FaultRecorder {
 public:
  struct Counts {
    uint64_t faults = 0;
    uint64_t walked = 0;  // Of those, and of these some were missed for lack of room.
    uint64_t missed = 0;
    uint64_t traps = 0;  // What the walks of Python's frames were worth.
  };

  FaultRecorder(ProbeMaps& maps, TouchQueue& queue, pid_t pid, uint32_t slot);
  FaultRecorder(const FaultRecorder&) = delete;
  ~FaultRecorder() { queue_.Close(program_); }

  absl::Status Start();
  void Stop() { links_.clear(); }
  bool is_on() const { return !links_.empty(); }

  // After that many more faults, only those on sampled pages are walked.
  void Limit(uint64_t faults);
  Counts counts() const;
  std::vector<PageTouch> Take() { return queue_.Take(program_); }

 private:
  ProbeMaps& maps_;
  TouchQueue& queue_;
  const pid_t pid_;
  const uint32_t slot_;
  const ProgramId program_;
  std::vector<Fd> links_;
};

}  // namespace mlbpf
