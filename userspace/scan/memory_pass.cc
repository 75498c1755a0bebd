#include "scan/memory_pass.h"

#include <algorithm>
#include <array>
#include <cstring>

#include "absl/cleanup/cleanup.h"
#include "base/address_set.h"
#include "scan/address_filter.h"
#include "scan/hidden_pointers.h"
#include "scan/object_shapes.h"

namespace mlbpf {
namespace {

template <typename Word>
class PointerReader {
 public:
  PointerReader(MemoryReader& memory, const Roots& roots, absl::Span<const Block> blocks,
                const PassOptions& options)
      : memory_(&memory),
        roots_(roots),
        blocks_(blocks),
        options_(options),
        index_(blocks),
        filter_(blocks),
        shapes_(memory, roots.constants, kWord),
        hidden_finder_(index_, blocks, kWord, options.big_endian),
        pass_{PointerGraph(blocks.size(), options.explain)} {
    if (options.digest) pass_.digests.resize(blocks.size());
  }

  absl::StatusOr<Pass> Run() && {
    AcceptRoundedPointers();
    for (const HeldWords& held : roots_.held) {
      source_ = {held.kind, &held.name};
      for (uint64_t word : held.words) {
        if (MayPoint(word, index_.span())) Queue(word, kNoBlock, 0);
      }
      Flush();
    }
    RETURN_IF_ERROR(ReadRegions());
    if (options_.look_again) RETURN_IF_ERROR(CatchUp());
    if (pass_.graph.overflowed()) {
      return absl::ResourceExhaustedError("the heap holds more than two billion pointers");
    }
    std::ranges::stable_sort(pass_.root_pointers, {}, &RootPointer::kind);
    for (size_t root = 0; root < pass_.root_pointers.size(); ++root) {
      pass_.graph.AddRoot(pass_.root_pointers[root].to, pass_.root_pointers[root].pointer_kind,
                          root);
    }
    return std::move(pass_);
  }

 private:
  static constexpr uint64_t kWord = sizeof(Word);

  // A word that lies among the blocks' addresses.
  struct Candidate {
    uint64_t word;
    uint64_t address;
    BlockIndex::Place place;
    BlockNumber from;
    BlockNumber to;    // If the word is known to be its start.
    bool is_past_end;  // The place is that of the byte before it.
  };

  static bool MayPoint(uint64_t word, AddressRange span) {
    return (word & kUntagged) - span.start < span.size();
  }
  static uint64_t Load(const uint8_t* bytes) {
    Word word;
    std::memcpy(&word, bytes, kWord);
    return word;
  }

  HeldBy HolderOf(BlockNumber block) const {
    const auto site = static_cast<size_t>(blocks_[block].site);
    return site < options_.held_by.size() ? options_.held_by[site] : HeldBy::kPointer;
  }

  void AcceptRoundedPointers() {
    for (BlockNumber block = 0; block < blocks_.size(); ++block) {
      if (HolderOf(block) != HeldBy::kRoundedPointer) continue;
      for (const PointerKind pointer_kind : {PointerKind::kSecondWord, PointerKind::kLaterWord})
        pass_.graph.Accept(block, pointer_kind);
    }
  }

  // The part of a region that is worth reading.
  AddressRange Wanted(const Region& region) const {
    if (region.kind != RootKind::kNone) return region.range;
    size_t first = FirstFrom(region.range.start);
    if (first > 0 && EndOf(first - 1) > region.range.start) --first;
    const size_t after = FirstFrom(region.range.end);
    if (first == after) return {};
    return {std::max(region.range.start, blocks_[first].address & -kWord),
            std::clamp(EndOf(after - 1) + kWord, region.range.start, region.range.end)};
  }
  size_t FirstFrom(uint64_t address) const {
    return std::ranges::lower_bound(blocks_, address, {}, &Block::address) - blocks_.begin();
  }

  // Where the last whole word of a block ends.
  uint64_t EndOf(size_t number, bool in_root = false) const {
    const Block& block = blocks_[number];
    uint64_t end = block.address + block.size;
    // Size classes are at most a quarter apart, and the smallest take a few words more. In a
    // root those words count anyway.
    if (options_.uses_spare_bytes && !in_root) end += std::max(block.size / 4, 3 * kWord);
    if (number + 1 < blocks_.size()) end = std::min(end, blocks_[number + 1].address);
    return end & -kWord;
  }

  absl::Status ReadRegions() {
    uint64_t total = 0;
    for (const Region& region : roots_.regions) total += Wanted(region).size();
    const absl::Cleanup finish = [&] {
      if (options_.progress) options_.progress(total, total);
    };
    uint64_t done = 0;
    for (const Region& region : roots_.regions) {
      const AddressRange range = Wanted(region);
      Enter(region);
      RETURN_IF_ERROR(
          memory_->ForEachPiece(range, [&](uint64_t address, absl::Span<const uint8_t> bytes) {
            ReadPiece(address, bytes);
            if (options_.progress) options_.progress(done + address - range.start, total);
          }));
      Flush();
      done += range.size();
    }
    return absl::OkStatus();
  }

  void Enter(const Region& region) {
    source_ = {region.kind, &region.name};
    region_ = &region;
  }

  // Reads the pages that have been mapped or first written since the pass began.
  absl::Status CatchUp() {
    while (true) {
      ASSIGN_OR_RETURN(const std::optional<PassView> view, options_.look_again());
      if (!view) return absl::OkStatus();
      memory_ = view->memory.get();
      const AddressSet earlier = visited_;
      for (const Region& region : view->roots.regions) {
        if (region.kind == RootKind::kNone) continue;
        Enter(region);
        for (const AddressRange gap : earlier.GapsIn(region.range)) {
          RETURN_IF_ERROR(memory_->ForEachPiece(
              gap,
              [&](uint64_t start, absl::Span<const uint8_t> bytes) { ReadLate(start, bytes); }));
        }
        Flush();
      }
    }
  }

  void ReadLate(uint64_t start, absl::Span<const uint8_t> bytes) {
    visited_.Add({start, start + bytes.size()});
    ReadRoot({start, start + (bytes.size() & -kWord)}, bytes.data());
    for (const HiddenPointer& one : hidden_finder_.Find(start, bytes, region_->holds_code)) {
      Queue(one.value, kNoBlock, one.place.start);
    }
  }

  void ReadPiece(uint64_t start, absl::Span<const uint8_t> bytes) {
    const uint64_t end = start + (bytes.size() & -kWord);
    const bool is_root = source_.kind != RootKind::kNone;
    if (options_.look_again) visited_.Add({start, end});
    if (options_.finds_hidden) hidden_ = hidden_finder_.Find(start, bytes, region_->holds_code);
    for (uint64_t address = start; address < end;) {
      uint64_t block_end = 0;
      while (next_ < blocks_.size() && (block_end = EndOf(next_, is_root)) <= address) ++next_;
      const uint64_t block_start =
          next_ < blocks_.size() ? (blocks_[next_].address + kWord - 1) & -kWord : end;
      if (address < block_start) {
        const uint64_t stop = std::min(block_start, end);
        if (is_root) ReadRoot({address, stop}, &bytes[address - start]);
        address = stop;
      }
      const uint64_t stop = std::min(block_end, end);
      if (address < stop) {
        QueueHiddenBefore(address);
        ReadBlock({address, stop}, &bytes[address - start]);
        address = stop;
      }
    }
    QueueHiddenBefore(end);
  }

  // The graph takes pointers in the order of the blocks that hold them.
  void QueueHiddenBefore(uint64_t address) {
    for (; !hidden_.empty() && hidden_.front().place.start < address; hidden_.remove_prefix(1)) {
      const auto [place, value] = hidden_.front();
      const BlockNumber from = index_.At(place.start);
      if (from != kNoBlock && place.end <= blocks_[from].address + blocks_[from].size) {
        Queue(value, from, place.start);
      } else if (source_.kind != RootKind::kNone) {
        Queue(value, kNoBlock, place.start);
      }
    }
  }

  void ReadRoot(AddressRange range, const uint8_t* bytes) {
    constexpr uint64_t kPage = 4096;
    for (uint64_t start = range.start, end = 0; start < range.end; start = end) {
      end = std::min((start & -kPage) + kPage, range.end);
      const auto at = [&](uint64_t address) { return bytes + (address - range.start); };
      if (options_.find_records && start % kPage == 0 && !records_.Contains(start)) {
        records_ = options_.find_records(*memory_, start, Load(at(start)), kWord);
        if (options_.look_again) visited_.Add(records_);
      }
      if (records_.Overlaps({start, end})) {
        const uint64_t after = std::min(records_.end, end);
        ReadWords({start, std::max(records_.start, start)}, at(start), kNoBlock);
        ReadWords({after, end}, at(after), kNoBlock);
        continue;
      }
      if (region_->counts_as && end - start == kPage) pass_.untraced.*region_->counts_as += kPage;
      ReadWords({start, end}, at(start), kNoBlock);
    }
  }

  void ReadWords(AddressRange range, const uint8_t* bytes, BlockNumber from) {
    const AddressRange span = index_.span();
    for (uint64_t offset = 0;
         (offset = filter_.NextHeld<Word>(bytes, offset, range.size())) < range.size();
         offset += kWord) {
      const uint64_t word = Load(bytes + offset);
      if (MayPoint(word, span)) Queue(word, from, range.start + offset);
    }
    for (uint64_t offset = 0; options_.finds_ends && offset < range.size(); offset += kWord) {
      const uint64_t word = Load(bytes + offset);
      if (filter_.MayHold(word) && span.Contains(word - 1))
        Queue(word, from, range.start + offset, /*is_past_end=*/true);
    }
  }

  // A block that is cut between pieces comes here once for each part.
  void ReadBlock(AddressRange range, const uint8_t* bytes) {
    if (!pass_.graph.IsReachable(next_)) ReadShape(range, bytes);
    if (options_.digest) {
      for (uint64_t offset = 0; offset < range.size(); offset += kWord) {
        // Zeros add nothing, so a page that is left out counts as what it holds.
        pass_.digests[next_] += Load(bytes + offset) * (((range.start + offset) * kMixer) | 1);
      }
    }
    ReadWords(range, bytes, next_);
    if (HolderOf(next_) == HeldBy::kOffset) ReadOffsets(range, bytes);
  }
  static constexpr uint64_t kMixer = 0x9e3779b97f4a7c15;

  void ReadOffsets(AddressRange range, const uint8_t* bytes) {
    for (uint64_t offset = 0; offset < range.size(); offset += kWord) {
      const auto target = static_cast<Word>(blocks_[next_].address + Load(bytes + offset));
      const BlockNumber to = index_.At(target);
      if (to != kNoBlock && blocks_[to].address == target && HolderOf(to) == HeldBy::kOffset) {
        Queue(target, next_, range.start + offset);
      }
    }
  }

  void ReadShape(AddressRange range, const uint8_t* bytes) {
    const Block& block = blocks_[next_];
    if (range.start == block.address) {
      const uint64_t first = Load(bytes);
      if (shapes_.StartsWithCount(block.size, first))
        pass_.graph.Accept(next_, PointerKind::kSecondWord);
      if (range.size() >= 2 * kWord &&
          shapes_.IsOldString(block.size, first, Load(bytes + kWord))) {
        pass_.graph.Accept(next_, PointerKind::kLaterWord);
      }
      if (shapes_.IsVtable(first, 0)) polymorphic_ = next_;
    }
    if (polymorphic_ != next_) return;
    for (uint64_t address = range.start; address < range.end; address += kWord) {
      const uint64_t offset = address - block.address;
      if (offset != 0 && shapes_.IsVtable(Load(bytes + (address - range.start)), offset)) {
        pass_.graph.Accept(next_, KindOfPointer(offset, kWord));
      }
    }
  }

  void Queue(uint64_t word, BlockNumber from, uint64_t address, bool is_past_end = false) {
    const BlockIndex::Place place = index_.PlaceOf((word & kUntagged) - is_past_end);
    if (place.bucket == nullptr) return;
    FetchAhead(place.bucket);
    queue_[queued_++] = {word, address, place, from, kNoBlock, is_past_end};
    if (queued_ == queue_.size()) Flush();
  }

  // Lookups wait in a queue so that their cache misses overlap.
  void Flush() {
    const absl::Span<Candidate> candidates(queue_.data(), std::exchange(queued_, 0));
    for (Candidate& candidate : candidates) {
      candidate.to = BlockIndex::StartingAt(candidate.place);
      if (candidate.to == kNoBlock) {
        index_.Prefetch(candidate.place.bucket);
      } else {
        pass_.graph.Prefetch(candidate.to, candidate.from);
      }
    }
    for (const Candidate& candidate : candidates) {
      if (candidate.is_past_end) {
        AddIfPastEmptyArray(candidate);
        continue;
      }
      const uint64_t pointer = candidate.word & kUntagged;
      const bool at_start = candidate.to != kNoBlock;
      const BlockNumber to = at_start ? candidate.to : index_.Find(candidate.place.bucket, pointer);
      if (to == kNoBlock) continue;
      const uint64_t offset = at_start ? 0 : pointer - blocks_[to].address;
      if (IsInArena(candidate) && IsNextChunk(to, offset)) continue;
      if (options_.skips_chunk_links && candidate.from == kNoBlock &&
          MayBeChunkLink(blocks_[to].size, offset, kWord)) {
        continue;
      }
      const bool is_known = offset != 0 && !pass_.graph.IsReachable(to) &&
                            (shapes_.IsHashTable(blocks_[to], offset) ||
                             shapes_.IsProtobufField(blocks_[to], offset, candidate.address));
      Add(candidate, to,
          pointer == candidate.word ? KindOfPointer(is_known ? 0 : offset, kWord)
                                    : PointerKind::kUnaligned);
    }
    pass_.graph.Spread();
  }

  void Add(const Candidate& candidate, BlockNumber to, PointerKind pointer_kind) {
    if (candidate.from != kNoBlock) {
      pass_.graph.AddPointer(candidate.from, candidate.address - blocks_[candidate.from].address,
                             to, pointer_kind);
    } else if (options_.explain) {
      pass_.root_pointers.push_back(
          {source_.kind, source_.name, candidate.address, to, pointer_kind});
    } else {
      pass_.graph.AddRoot(to, pointer_kind);
    }
  }

  // Such an array is only a cookie, which ends with a count of zero.
  void AddIfPastEmptyArray(const Candidate& candidate) {
    const uint64_t end = candidate.word;
    const BlockNumber to = index_.Find(candidate.place.bucket, end - 1);
    if (to == kNoBlock || !blocks_[to].may_be_empty_array || pass_.graph.IsReachable(to) ||
        blocks_[to].address + blocks_[to].size != end || blocks_[to].size < kWord ||
        IsInArena(candidate) || memory_->ReadWord(end - kWord, kWord) != 0) {
      return;
    }
    // The pointer may as well be meant for the next block.
    Add(candidate, to, index_.At(end) == kNoBlock ? PointerKind::kStart : PointerKind::kUnaligned);
  }

  bool IsInArena(const Candidate& candidate) const {
    return candidate.from == kNoBlock && region_ != nullptr && region_->holds_arena;
  }

  // An arena's pointer to a free chunk is two words before that chunk's data, which puts it on the
  // last word of the block before.
  bool IsNextChunk(BlockNumber number, uint64_t offset) const {
    const Block& block = blocks_[number];
    if (number + 1 < blocks_.size() &&
        blocks_[number + 1].address == block.address + offset + 2 * kWord) {
      return false;
    }
    return offset != 0 && offset + kWord >= block.size && offset % (2 * kWord) == 0;
  }

  MemoryReader* memory_;
  const Roots& roots_;
  const absl::Span<const Block> blocks_;
  const PassOptions& options_;
  const BlockIndex index_;
  const AddressFilter filter_;
  ObjectShapes shapes_;
  HiddenPointerFinder hidden_finder_;
  Pass pass_;

  RootPointer source_;  // The kind and name of what is being read.
  const Region* region_ = nullptr;
  AddressRange records_;  // The last of the allocator's records that were met.
  AddressSet visited_;
  absl::Span<const HiddenPointer> hidden_;  // The rest of those in the current piece.
  BlockNumber next_ = 0;                    // The first block that is not wholly read.
  BlockNumber polymorphic_ = kNoBlock;
  std::array<Candidate, 64> queue_;
  size_t queued_ = 0;
};

}  // namespace

absl::StatusOr<Pass> ReadPointers(MemoryReader& memory, const Roots& roots,
                                  absl::Span<const Block> blocks, const PassOptions& options) {
  if (blocks.size() > PointerLists::kMaxBlocks) {
    return absl::ResourceExhaustedError("the heap holds more than 536 million blocks");
  }
  if (options.word_size == 4) return PointerReader<uint32_t>(memory, roots, blocks, options).Run();
  return PointerReader<uint64_t>(memory, roots, blocks, options).Run();
}

}  // namespace mlbpf
