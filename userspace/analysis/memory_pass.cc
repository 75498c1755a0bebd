#include "analysis/memory_pass.h"

#include <algorithm>
#include <array>
#include <cstring>

#include "absl/cleanup/cleanup.h"
#include "analysis/object_shapes.h"

namespace mlbpf {
namespace {

constexpr uint64_t kUntagged = (uint64_t{1} << 48) - 1;

template <typename Word>
class PointerReader {
 public:
  PointerReader(MemoryReader& memory, const Roots& roots, absl::Span<const Block> blocks,
                const PassOptions& options)
      : memory_(memory),
        roots_(roots),
        blocks_(blocks),
        options_(options),
        index_(blocks),
        shapes_(memory, roots.constants, kWord),
        pass_{PointerGraph(blocks.size(), options.explain)} {
    if (options.digest) pass_.digests.resize(blocks.size());
  }

  absl::StatusOr<Pass> Run() && {
    for (const HeldWords& held : roots_.held) {
      source_ = {held.kind, &held.name};
      for (uint64_t word : held.words) {
        if (MayPoint(word, index_.span())) Queue(word, kNoBlock, 0);
      }
      Flush();
    }
    RETURN_IF_ERROR(ReadRegions());
    if (pass_.graph.overflowed()) {
      return absl::ResourceExhaustedError("the heap holds more than two billion pointers");
    }
    std::ranges::stable_sort(pass_.root_pointers, {}, &RootPointer::kind);
    for (size_t root = 0; root < pass_.root_pointers.size(); ++root) {
      pass_.graph.AddRoot(pass_.root_pointers[root].to, pass_.root_pointers[root].aim, root);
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
    BlockNumber to;  // If the word is known to be its start.
  };

  static bool MayPoint(uint64_t word, AddressRange span) {
    return (word & kUntagged) - span.start < span.size();
  }
  static uint64_t Load(const uint8_t* bytes) {
    Word word;
    std::memcpy(&word, bytes, kWord);
    return word;
  }

  // The part of a region that is worth reading.
  AddressRange Wanted(const Region& region) const {
    if (region.kind != RootKind::kNone) return region.range;
    size_t first = FirstFrom(region.range.start);
    if (first > 0 && EndOf(first - 1) > region.range.start) --first;
    const size_t after = FirstFrom(region.range.end);
    if (first == after) return {};
    return {std::max(region.range.start, blocks_[first].address & -kWord),
            std::clamp(EndOf(after - 1), region.range.start, region.range.end)};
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
      source_ = {region.kind, &region.name};
      in_glibc_arena_ = region.holds_glibc_arena;
      RETURN_IF_ERROR(
          memory_.ForEachPiece(range, [&](uint64_t address, absl::Span<const uint8_t> bytes) {
            ReadPiece(address, bytes);
            if (options_.progress) options_.progress(done + address - range.start, total);
          }));
      Flush();
      done += range.size();
    }
    return absl::OkStatus();
  }

  void ReadPiece(uint64_t start, absl::Span<const uint8_t> bytes) {
    const uint64_t end = start + (bytes.size() & -kWord);
    const bool is_root = source_.kind != RootKind::kNone;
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
        ReadBlock({address, stop}, &bytes[address - start]);
        address = stop;
      }
    }
  }

  void ReadRoot(AddressRange range, const uint8_t* bytes) {
    constexpr uint64_t kPage = 4096;
    for (uint64_t start = range.start, end = 0; start < range.end; start = end) {
      end = std::min((start & -kPage) + kPage, range.end);
      if (start % kPage == 0 && Load(bytes + (start - range.start)) == kCacheStart) {
        cache_end_ = EndOfJemallocCache(start);
      }
      const uint64_t first = std::clamp(cache_end_, start, end);
      ReadWords({first, end}, bytes + (first - range.start), kNoBlock);
    }
  }

  // A thread's cache in jemalloc 5.3 goes on pointing to the blocks that it has handed out. It
  // starts a page, and holds nothing but pointers between two marks. 0 if this is none.
  static constexpr Word kCacheStart = static_cast<Word>(0x7a7a7a7a7a7a7a7a);
  static constexpr Word kCacheEnd = static_cast<Word>(0xa7a7a7a7a7a7a7a7);
  uint64_t EndOfJemallocCache(uint64_t start) {
    constexpr uint64_t kMostSlots = 16384;
    for (uint64_t slot = 1; slot < kMostSlots; ++slot) {
      const std::optional<uint64_t> word = memory_.ReadWord(start + slot * kWord, kWord);
      if (word == kCacheEnd) return start + slot * kWord;
      if (!word || *word % kWord != 0 || *word > kUntagged) break;
    }
    return 0;
  }

  void ReadWords(AddressRange range, const uint8_t* bytes, BlockNumber from) {
    const AddressRange span = index_.span();
    for (uint64_t offset = 0; offset < range.size(); offset += kWord) {
      const uint64_t word = Load(bytes + offset);
      if (MayPoint(word, span)) Queue(word, from, range.start + offset);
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
  }
  static constexpr uint64_t kMixer = 0x9e3779b97f4a7c15;

  void ReadShape(AddressRange range, const uint8_t* bytes) {
    const Block& block = blocks_[next_];
    if (range.start == block.address) {
      const uint64_t first = Load(bytes);
      if (shapes_.StartsWithCount(block.size, first)) pass_.graph.Accept(next_, Aim::kSecondWord);
      if (range.size() >= 2 * kWord &&
          shapes_.IsOldString(block.size, first, Load(bytes + kWord))) {
        pass_.graph.Accept(next_, Aim::kLaterWord);
      }
      if (shapes_.IsVtable(first, 0)) polymorphic_ = next_;
    }
    if (polymorphic_ != next_) return;
    for (uint64_t address = range.start; address < range.end; address += kWord) {
      const uint64_t offset = address - block.address;
      if (offset != 0 && shapes_.IsVtable(Load(bytes + (address - range.start)), offset)) {
        pass_.graph.Accept(next_, AimAt(offset));
      }
    }
  }

  static Aim AimAt(uint64_t offset) {
    if (offset == 0) return Aim::kStart;
    if (offset == kWord) return Aim::kSecondWord;
    return offset % kWord == 0 ? Aim::kLaterWord : Aim::kAskew;
  }

  void Queue(uint64_t word, BlockNumber from, uint64_t address) {
    const BlockIndex::Place place = index_.PlaceOf(word & kUntagged);
    if (place.bucket == nullptr) return;
    FetchAhead(place.bucket);
    queue_[queued_++] = {word, address, place, from, kNoBlock};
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
      const uint64_t pointer = candidate.word & kUntagged;
      const bool at_start = candidate.to != kNoBlock;
      const BlockNumber to = at_start ? candidate.to : index_.Find(candidate.place.bucket, pointer);
      if (to == kNoBlock) continue;
      const uint64_t offset = at_start ? 0 : pointer - blocks_[to].address;
      const Aim aim = pointer == candidate.word ? AimAt(offset) : Aim::kAskew;
      if (candidate.from != kNoBlock) {
        pass_.graph.AddPointer(candidate.from, candidate.address - blocks_[candidate.from].address,
                               to, aim);
      } else if (in_glibc_arena_ && IsNextChunk(to, offset)) {
        continue;
      } else if (options_.explain) {
        pass_.root_pointers.push_back({source_.kind, source_.name, candidate.address, to, aim});
      } else {
        pass_.graph.AddRoot(to, aim);
      }
    }
    pass_.graph.Spread();
  }

  // glibc's pointer to a free chunk is two words before that chunk's data, which puts it on the
  // last word of the block before.
  bool IsNextChunk(BlockNumber number, uint64_t offset) const {
    const Block& block = blocks_[number];
    if (number + 1 < blocks_.size() &&
        blocks_[number + 1].address == block.address + offset + 2 * kWord) {
      return false;
    }
    return offset != 0 && offset + kWord >= block.size && offset % (2 * kWord) == 0;
  }

  MemoryReader& memory_;
  const Roots& roots_;
  const absl::Span<const Block> blocks_;
  const PassOptions& options_;
  const BlockIndex index_;
  ObjectShapes shapes_;
  Pass pass_;

  RootPointer source_;  // The kind and name of what is being read.
  bool in_glibc_arena_ = false;
  uint64_t cache_end_ = 0;
  BlockNumber next_ = 0;  // The first block that is not wholly read.
  BlockNumber polymorphic_ = kNoBlock;
  std::array<Candidate, 64> queue_;
  size_t queued_ = 0;
};

}  // namespace

absl::StatusOr<Pass> ReadPointers(MemoryReader& memory, const Roots& roots,
                                  absl::Span<const Block> blocks, const PassOptions& options) {
  if (blocks.size() > PointerGraph::kMaxBlocks) {
    return absl::ResourceExhaustedError("the heap holds more than 536 million blocks");
  }
  if (options.word_size == 4) return PointerReader<uint32_t>(memory, roots, blocks, options).Run();
  return PointerReader<uint64_t>(memory, roots, blocks, options).Run();
}

}  // namespace mlbpf
