#include "probes/record_store.h"

#include <array>
#include <chrono>

#include "absl/container/flat_hash_map.h"
#include "skeletons/probes.skel.h"

namespace mlbpf {
namespace {

// An empty shard costs 16 bytes for each block that it could hold.
constexpr std::array<uint32_t, abi::kMaxShards> kShardSizes = {1 << 16, 1 << 18, 1 << 19, 1 << 20,
                                                               1 << 21, 1 << 22, 1 << 23, 1 << 24};
// Filling the smallest spare shard takes a busy machine several times as long.
constexpr auto kGrowthCheck = std::chrono::milliseconds(50);

// Such an array is only its cookie, which takes a word or else the elements' alignment.
bool MayBeEmptyArray(const abi::Block& block) {
  constexpr uint64_t kLargestDefaultAlignment = 16;
  if (!(block.family & abi::kFamilyNewArray)) return false;
  if (block.size == sizeof(uint32_t) || block.size == sizeof(uint64_t)) return true;
  return block.family == abi::kFamilyNewArray &&
         block.size == std::max(AlignmentOf(block), kLargestDefaultAlignment);
}

RawBlock FromWire(const abi::BlockKey& key, const abi::Block& block) {
  return {HeapId{key.heap},
          key.address,
          block.size,
          StackId{block.stack},
          block.born_ns,
          block.thread,
          MayBeEmptyArray(block),
          block.owner == abi::kUnpairedOwner};
}

template <typename Key, typename Value>
void DeleteEntriesOf(const std::set<ProgramId>& programs, int map) {
  std::vector<Key> keys;
  ForEachEntry<Key, Value>(map, [&](const Key& key, const Value&) {
    if (programs.contains(ProgramId{key.process})) keys.push_back(key);
  }).IgnoreError();
  DeleteKeys(map, keys);
}

}  // namespace

uint64_t AlignmentOf(const abi::Block& block) {
  return block.alignment < abi::kByteAligned ? 0
                                             : uint64_t{1} << (block.alignment - abi::kByteAligned);
}

RawFreedBlock FromWire(const abi::FreedBlock& record) {
  return {FromWire(record.key, record.block), StackId{record.free_stack}, record.freed_ns};
}

absl::StatusOr<std::unique_ptr<RecordStore>> RecordStore::Create(ProbeMaps& maps,
                                                                 uint32_t max_blocks) {
  std::unique_ptr<RecordStore> store(new RecordStore(maps, max_blocks));
  RETURN_IF_ERROR(store->freed_.Map(maps.skeleton().maps.freed_blocks));
  return store;
}

absl::Status RecordStore::Open() {
  if (grower_.joinable()) return absl::OkStatus();
  RETURN_IF_ERROR(AddShards(1));
  grower_ = std::jthread([this](const std::stop_token& stop) {
    std::mutex mutex;
    std::unique_lock lock(mutex);
    std::condition_variable_any stopped;
    do {
      // If the kernel has no memory for a shard, the probes count what they drop.
      AddShards(Shared(maps_.skeleton().bss->filling_shard) + 2).IgnoreError();
    } while (!stopped.wait_for(lock, stop, kGrowthCheck, [&] { return stop.stop_requested(); }));
  });
  return absl::OkStatus();
}

absl::Status RecordStore::AddShards(size_t count) {
  while (shards_.size() < std::min(count, kShardSizes.size()) && room_left_ > 0) {
    const auto index = static_cast<uint32_t>(shards_.size());
    const uint32_t size = std::min(kShardSizes[index], room_left_);
    const int shard = MakeShard(maps_.options(), size);
    if (shard < 0) return KernelError("cannot make room for blocks", -shard);
    std::unique_lock lock(mutex_);
    shards_.emplace_back(shard);
    lock.unlock();
    room_left_ -= size;
    if (const int error =
            bpf_map_update_elem(bpf_map__fd(maps_.skeleton().maps.shards), &index, &shard, 0)) {
      return KernelError("cannot make room for blocks", -error);
    }
  }
  return absl::OkStatus();
}

std::vector<int> RecordStore::UsedShards() {
  const uint32_t filling = Shared(maps_.skeleton().bss->filling_shard);
  const std::lock_guard lock(mutex_);
  std::vector<int> used;
  for (size_t i = 0; i <= filling && i < shards_.size(); ++i) used.push_back(shards_[i].get());
  return used;
}

absl::Status RecordStore::ForEachBlock(ProgramId program,
                                       const std::function<void(const RawBlock&)>& visit) {
  absl::flat_hash_map<uint32_t, uint64_t> destroyed_ns;
  const auto filter = [&](const abi::BlockKey& key, const abi::Block& block) {
    if (ProgramId{key.process} != program) return;
    if (block.owner != 0) {
      const auto [owner, is_new] = destroyed_ns.try_emplace(block.owner);
      if (is_new) owner->second = WhenDestroyed(program, block.owner);
      if (block.born_ns <= owner->second) return;
    }
    visit(FromWire(key, block));
  };
  for (const int shard : UsedShards()) {
    RETURN_IF_ERROR(HasGuards()
                        ? (ForEachEntry<abi::BlockKey, abi::GuardedBlock>(
                              shard, [&](const abi::BlockKey& key,
                                         const auto& guarded) { filter(key, guarded.block); }))
                        : (ForEachEntry<abi::BlockKey, abi::Block>(shard, filter)));
  }
  return absl::OkStatus();
}

absl::Status RecordStore::ForEachGuard(ProgramId program, const GuardVisitor& visit) {
  const auto filter = [&](const abi::BlockKey& key, const abi::GuardedBlock& guarded) {
    if (ProgramId{key.process} == program) visit(key, guarded);
  };
  for (const int shard : UsedShards()) {
    RETURN_IF_ERROR((ForEachEntry<abi::BlockKey, abi::GuardedBlock>(shard, filter)));
  }
  return absl::OkStatus();
}

std::optional<abi::GuardedBlock> RecordStore::Find(const abi::BlockKey& key) {
  for (const int shard : UsedShards()) {
    abi::GuardedBlock guarded{};
    if (bpf_map_lookup_elem(shard, &key, &guarded) == 0) return guarded;
  }
  return std::nullopt;
}

std::optional<RawBlock> RecordStore::Find(ProgramId program, HeapId heap, uint64_t address) {
  const abi::BlockKey key = {static_cast<uint32_t>(program), static_cast<uint32_t>(heap), address};
  const std::optional<abi::GuardedBlock> found = Find(key);
  if (!found) return std::nullopt;
  const abi::Block& block = found->block;
  if (block.owner != 0 && block.born_ns <= WhenDestroyed(program, block.owner)) return std::nullopt;
  return FromWire(key, block);
}

uint64_t RecordStore::WhenDestroyed(ProgramId program, uint32_t owner) const {
  const abi::SiteKey key = {static_cast<uint32_t>(program), abi::kOwnerDestroyedAt, owner};
  abi::Site note{};
  bpf_map_lookup_elem(bpf_map__fd(maps_.skeleton().maps.sites), &key, &note);
  return note.allocs;
}

void RecordStore::ShareOneReading(bool share) {
  share_reading_ = share;
  reading_.reset();
}

absl::StatusOr<std::vector<RawSite>> RecordStore::Sites(ProgramId program) {
  if (!share_reading_) return ReadSites(program);
  if (!reading_) {
    ASSIGN_OR_RETURN(reading_, CollectSites(std::nullopt));
  }
  return (*reading_)[program];
}

absl::StatusOr<std::vector<RawSite>> RecordStore::ReadSites(ProgramId program) const {
  ASSIGN_OR_RETURN(SitesByProgram sites, CollectSites(program));
  return std::move(sites[program]);
}

absl::StatusOr<RecordStore::SitesByProgram> RecordStore::CollectSites(
    std::optional<ProgramId> only) const {
  SitesByProgram sites;
  const auto collect = [&](const abi::SiteKey& key, const abi::Site& site) {
    if (key.heap >= abi::kMaxHeaps || (only && ProgramId{key.process} != *only)) return;
    sites[ProgramId{key.process}].push_back(
        {HeapId{key.heap}, StackId{key.stack}, static_cast<int64_t>(site.allocs),
         static_cast<int64_t>(site.frees), static_cast<int64_t>(site.allocated_bytes),
         static_cast<int64_t>(site.freed_bytes)});
  };
  const int map = bpf_map__fd(maps_.skeleton().maps.sites);
  RETURN_IF_ERROR((ForEachEntry<abi::SiteKey, abi::Site>(map, collect)));
  return sites;
}

std::vector<RawFreedBlock> RecordStore::FreedBlocks(ProgramId program) const {
  std::vector<RawFreedBlock> blocks;
  for (const abi::FreedSet& set : freed_) {
    for (const abi::FreedBlock& record : set.ways) {
      if (ProgramId{record.key.process} == program) blocks.push_back(FromWire(record));
    }
  }
  return blocks;
}

void RecordStore::Forget(const std::set<ProgramId>& programs) {
  if (programs.empty()) return;
  const auto& maps = maps_.skeleton().maps;
  for (const int shard : UsedShards()) {
    (HasGuards() ? DeleteEntriesOf<abi::BlockKey, abi::GuardedBlock>
                 : DeleteEntriesOf<abi::BlockKey, abi::Block>)(programs, shard);
  }
  DeleteEntriesOf<abi::SiteKey, abi::Site>(programs, bpf_map__fd(maps.sites));
  DeleteEntriesOf<abi::CallKey, abi::Call>(programs, bpf_map__fd(maps.open_calls));
}

}  // namespace mlbpf
