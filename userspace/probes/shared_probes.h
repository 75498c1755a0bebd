// Probes on whole files, for every process on the machine. They stay on until their file is
// deleted or overwritten.
#pragma once

#include <map>

#include "probes/probe_set.h"

namespace mlbpf {

class SharedProbes {
 public:
  // Refused inside a PID namespace, whose outside they would touch too.
  static absl::StatusOr<std::unique_ptr<SharedProbes>> Create(ProbeEngine& engine);

  // Since when the plan's probes have been recording. It attaches them if need be.
  absl::StatusOr<uint64_t> Require(const ObjectFile& file, const ProbePlan& plan);
  // A file keeps its probes while it is among the `mapped`.
  void RemoveFromReplacedFiles(const std::set<ModuleId>& mapped);
  void AddFilesTo(std::set<ModuleId>& files) const;

 private:
  explicit SharedProbes(ProbeEngine& engine)
      : probes_(engine, abi::kEverySlot, /*anchor=*/0, *engine.options().link_method, /*rank=*/0) {}

  ProbeSet probes_;
  std::map<const ObjectFile*, std::map<const ProbePlan*, absl::StatusOr<uint64_t>>> armed_ns_;
};

}  // namespace mlbpf
