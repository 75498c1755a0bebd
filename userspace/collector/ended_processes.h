// The processes that have ended and are still listed in snapshots.
#pragma once

#include <cstdint>
#include <map>
#include <set>

#include "collector/context.h"
#include "model/snapshot.h"

namespace mlbpf {

class EndedProcesses {
 public:
  struct Limits {
    size_t all = SIZE_MAX;  // Those without findings are forgotten first.
    size_t with_findings = SIZE_MAX;
    size_t without_findings = SIZE_MAX;
  };

  EndedProcesses(CollectorContext& context, Limits limits) : context_(context), limits_(limits) {}

  // They are listed by `order`, and the first are forgotten first.
  void Keep(uint64_t order, Process ended);
  // Gives copies without their single blocks.
  std::map<uint64_t, Process> List();
  std::map<uint64_t, Process> TakeAll();

 private:
  // Applies the suppressions, and notes whether any finding is left.
  void ApplyRules(uint64_t order, Process& ended);

  CollectorContext& context_;
  const Limits limits_;
  std::map<uint64_t, Process> processes_;
  // Their keys.
  std::set<uint64_t> healthy_;
  std::set<uint64_t> with_findings_;
};

}  // namespace mlbpf
