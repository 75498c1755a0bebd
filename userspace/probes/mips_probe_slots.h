// Keeps probed processes on MIPS from crashing each other.
//
// That kernel notes where a thread goes on after a probed instruction in the probe, and not in the
// thread. If two processes have a file at different addresses and meet in one probe, one of them
// goes on at the other's address. So each process gets its probes on instructions of its own: probe
// slot 0 on the first of each function, probe slot 1 on the second, and so on while the prologues
// last.
#pragma once

#include <map>
#include <memory>

#include "probes/probe_plan.h"

namespace mlbpf {

struct MipsProbeSlot {
  const ProbePlan* plan = nullptr;
  std::shared_ptr<void> reservation;  // It must outlive the links.
};

class MipsProbeSlots {
 public:
  // With `holds_execs`, a process loses its links before a new program maps the file. Only then may
  // processes that have it at one address share a probe slot.
  MipsProbeSlots(ProbePlanner& planner, bool holds_execs)
      : planner_(planner), holds_execs_(holds_execs) {}

  absl::StatusOr<MipsProbeSlot> Take(ObjectFile& file, uint64_t bias);

 private:
  struct Shared {
    const ProbePlan* plan = nullptr;
    std::weak_ptr<void> reservation;
  };

  ProbePlanner& planner_;
  const bool holds_execs_;
  std::map<std::pair<ModuleId, uint64_t>, Shared> by_address_;
};

}  // namespace mlbpf
