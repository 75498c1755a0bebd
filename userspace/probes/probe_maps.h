// The loaded probe programs, and the tables that user space writes for them.
#pragma once

#include <memory>
#include <mutex>
#include <set>
#include <vector>

#include "probes/bpf_support.h"
#include "probes/mips_probe_slots.h"
#include "probes/options.h"
#include "probes/probe_plan.h"
#include "probes/probe_table.h"
#include "target/object_file.h"

struct probes_bpf;

namespace mlbpf {

// Hands out the indices of an array. Any thread may use it.
class IndexPool {
 public:
  explicit IndexPool(uint32_t size) : size_(size) {}
  std::optional<uint32_t> Take();
  void Give(uint32_t index);
  // No index from this one up has ever been taken.
  uint32_t first_unused();

 private:
  std::mutex mutex_;
  const uint32_t size_;
  uint32_t unused_ = 0;
  std::vector<uint32_t> given_back_;
};

// The kernel takes only shards whose flags are those that the programs were loaded with.
// Makes a map for that many blocks. The result is its descriptor, or a negative error number.
int MakeShard(const ProbeOptions& options, uint32_t size);

class ProbeMaps {
 public:
  // The options must outlive it, with nothing left to decide.
  static absl::StatusOr<std::unique_ptr<ProbeMaps>> Load(const ProbeOptions& options);
  ~ProbeMaps();

  probes_bpf& skeleton() const { return *skeleton_; }
  const ProbeOptions& options() const { return options_; }

  abi::Process& process(uint32_t slot) const { return processes_[slot]; }
  abi::Group& group(uint32_t index) const { return groups_[index]; }
  IndexPool& free_slots() { return free_slots_; }
  // Links that are still closing must not charge their traps to the slot's next process.
  void ReleaseSlot(uint32_t slot);
  IndexPool& free_groups() { return free_groups_; }

  struct Links {
    std::vector<Fd> fds;
    std::shared_ptr<void> held;  // It must outlive them.
  };
  // Probes of this group do nothing.
  static constexpr uint32_t kNoGroup = UINT32_MAX;
  // Attaches the plan's probes, which report to `group`.
  absl::StatusOr<Links> Link(const ObjectFile& file, const MipsProbeSlot& mips_slot, PlanPart part,
                             uint32_t group, pid_t anchor, LinkMethod method);

  void SetSteppedWeight(uint32_t weight);
  void CountTraps();
  // The probes then send each stack again when they next walk it.
  absl::Status ForgetSentStacks();

  // Loads the file's unwind table, unless it is loaded. How many rows the programs may use.
  absl::StatusOr<uint32_t> LoadRows(const ObjectFile& file);
  void UnloadRows(const ObjectFile& file);
  // Replaces the process's ranges, which must be sorted. Walks see either all old or all new ones.
  void PublishCode(abi::Process& process, const std::vector<abi::CodeRange>& ranges);

  // The return addresses of a frame-pointer trace, without the probe's own.
  std::vector<uint64_t> ReadTrace(int64_t trace) const;

 private:
  explicit ProbeMaps(const ProbeOptions& options);

  absl::StatusOr<Skeleton<probes_bpf>> LoadPrograms(LinkMethod method) const;

  const ProbeOptions& options_;
  Skeleton<probes_bpf> skeleton_;
  // A program serves one link method. This second copy shares the maps and is loaded on demand.
  Skeleton<probes_bpf> perf_skeleton_;
  MappedArray<abi::Process> processes_;
  MappedArray<abi::Group> groups_;
  MappedArray<abi::Probe> probe_entries_;
  ProbeTable probes_;
  IndexPool free_slots_{options_.sizes.processes};
  IndexPool free_groups_{4 * options_.sizes.processes};
  std::set<ModuleId> loaded_rows_;
  uint32_t code_version_ = 0;
};

}  // namespace mlbpf
