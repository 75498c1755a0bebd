// Reads the blocks, sites and recent releases that the probes keep, and makes room for more blocks.
#pragma once

#include <condition_variable>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <set>
#include <thread>
#include <vector>

#include "base/fd.h"
#include "probes/bpf_support.h"
#include "probes/events.h"
#include "probes/probe_maps.h"

namespace mlbpf {

struct RawSite {
  HeapId heap{};
  StackId stack{};
  int64_t allocs = 0;
  int64_t frees = 0;
  int64_t allocated_bytes = 0;
  int64_t freed_bytes = 0;
};

// What operator new was given, or 0.
uint64_t AlignmentOf(const abi::Block& block);
RawFreedBlock FromWire(const abi::FreedBlock& record);

class RecordStore {
 public:
  static absl::StatusOr<std::unique_ptr<RecordStore>> Create(ProbeMaps& maps, uint32_t max_blocks);
  // Needed before any probe goes on. It takes the memory for blocks, and so comes after the loading
  // of all programs, which holds megabytes of the kernel's types for a moment.
  absl::Status Open();

  // A block that stays allocated throughout is visited exactly once.
  absl::Status ForEachBlock(ProgramId program, const std::function<void(const RawBlock&)>& visit);
  std::optional<RawBlock> Find(ProgramId program, HeapId heap, uint64_t address);
  // Whether it has released many blocks by one call, which the counts of its sites do not show.
  bool HasDestroyedOwners(ProgramId program) const { return WhenDestroyed(program, 0) != 0; }
  // Only where overflows are checked.
  using GuardVisitor = std::function<void(const abi::BlockKey&, const abi::GuardedBlock&)>;
  absl::Status ForEachGuard(ProgramId program, const GuardVisitor& visit);
  std::optional<abi::GuardedBlock> Find(const abi::BlockKey& key);
  absl::StatusOr<std::vector<RawSite>> Sites(ProgramId program);
  // The same, but never from a shared reading. Any thread may call it, and those above Sites.
  absl::StatusOr<std::vector<RawSite>> ReadSites(ProgramId program) const;
  // While set, Sites answers from one reading of the map. That serves programs that had ended.
  void ShareOneReading(bool share);
  std::vector<RawFreedBlock> FreedBlocks(ProgramId program) const;
  // Frees the records of programs whose probes are off.
  void Forget(const std::set<ProgramId>& programs);

 private:
  RecordStore(ProbeMaps& maps, uint32_t max_blocks) : maps_(maps), room_left_(max_blocks) {}

  using SitesByProgram = std::map<ProgramId, std::vector<RawSite>>;
  absl::StatusOr<SitesByProgram> CollectSites(std::optional<ProgramId> only) const;
  // Keeps one empty shard behind the one that is filling.
  absl::Status AddShards(size_t count);
  std::vector<int> UsedShards();
  // 0 if it never was.
  uint64_t WhenDestroyed(ProgramId program, uint32_t owner) const;
  bool HasGuards() const { return maps_.options().checks_overflows; }

  ProbeMaps& maps_;
  MappedArray<abi::FreedSet> freed_;
  std::mutex mutex_;  // For shards_.
  std::vector<Fd> shards_;
  uint32_t room_left_;
  bool share_reading_ = false;
  std::optional<SitesByProgram> reading_;
  // On its own thread, so that a long scan or a large debug file costs no block.
  std::jthread grower_;
};

}  // namespace mlbpf
