#include "allocators/glibc_walker.h"

#include <algorithm>
#include <cstdint>
#include <iterator>
#include <map>
#include <optional>
#include <utility>
#include <vector>

#include "allocators/glibc_arenas.h"
#include "allocators/glibc_caches.h"
#include "allocators/glibc_mapped_chunks.h"
#include "base/address_range.h"

namespace mlbpf {
namespace {

// A chunk is the size of the one before it if that is free, its own size with these flags, and its
// data.
constexpr uint64_t kPreviousIsUsed = 1;
constexpr uint64_t kHasOwnMapping = 2;
constexpr uint64_t kInThreadArena = 4;
constexpr uint64_t kChunkFlags = 7;

class GlibcWalker : public HeapWalker {
 public:
  GlibcWalker(const GlibcArenas& arenas, uint64_t word_size)
      : arenas_(arenas),
        word_(word_size),
        caches_(arenas_, word_size),
        mapped_(word_size, arenas.alignment()) {}

  int64_t thread_arenas() const override { return thread_arenas_; }

  std::string gap() const override {
    return std::ranges::all_of(runs_, &ChunkRun::knows_first_chunk)
               ? ""
               : "glibc's main arena has left the program break, so only part of it was walked";
  }

  void BeginPass(HeapMemory& memory) override {
    const std::vector<uint64_t> arenas = arenas_.List(memory);
    thread_arenas_ = std::ssize(arenas) - 1;
    main_record_ = arenas_.Record(arenas.front());
    std::vector<ChunkRun> runs;
    for (const uint64_t arena : arenas)
      std::ranges::copy(arenas_.RunsOf(memory, arena), std::back_inserter(runs));
    std::ranges::sort(runs, {}, &ChunkRun::range);
    runs_.clear();
    for (const ChunkRun& run : runs) {
      const bool is_apart = runs_.empty() || runs_.back().range.end <= run.range.start;
      if (is_apart && run.range.start < run.range.end && run.range.end >> 56 == 0)
        runs_.push_back(run);
    }
    caches_.BeginPass(memory, arenas, runs_);
    mapped_.BeginPass(arenas_.MappedBytes(memory));
    binned_.clear();
    run_ = 0;
    chunk_ = 0;
    tears_ = 0;
  }

  void Advance(HeapMemory& memory, uint64_t end, std::vector<HeapSpan>& spans) override {
    // Its bins point to the headers of chunks, which lie in the last word of the block before.
    if (main_record_.size() != 0 && main_record_.start < end) {
      spans.push_back({std::exchange(main_record_, {}), SpanKind::kRecords});
    }
    SearchBetweenRuns(memory, spans);
    while (run_ < runs_.size() &&
           (runs_[run_].heap != 0 ? runs_[run_].heap : runs_[run_].range.start) < end) {
      const ChunkRun& run = runs_[run_];
      if (chunk_ == 0) Enter(memory, run, spans);
      while (chunk_ < std::min(end, run.range.end)) Step(memory, run, spans);
      if (chunk_ < run.range.end) return;
      ++run_;
      chunk_ = 0;
    }
  }

 private:
  // Past this many in a pass, the heap is taken to be corrupt throughout.
  static constexpr int kMostTears = 256;
  static constexpr uint64_t kLongJump = 32 << 10;

  void SearchBetweenRuns(HeapMemory& memory, std::vector<HeapSpan>& spans) {
    AddressRange rest = memory.piece();
    auto run = std::ranges::upper_bound(runs_, rest.start, {},
                                        [](const ChunkRun& one) { return one.range.end; });
    for (; run != runs_.end() && run->range.start < rest.end; ++run) {
      mapped_.Search(memory, {rest.start, run->range.start}, spans);
      rest.start = run->range.end;
    }
    mapped_.Search(memory, rest, spans);
  }

  void Enter(HeapMemory& memory, const ChunkRun& run, std::vector<HeapSpan>& spans) {
    chunk_ = run.range.start;
    end_ = run.range.end;
    landmarks_.clear();
    if (run.heap != 0) spans.push_back({{run.heap, chunk_ + word_}, SpanKind::kRecords});
    if (!run.knows_first_chunk) chunk_ = NextBinnedChunk(memory, run);
  }

  // The chunk behind this one, or 0 if this is no chunk. Only the last may have an odd size.
  [[gnu::always_inline]] uint64_t After(HeapMemory& memory, const ChunkRun& run,
                                        uint64_t chunk) const {
    const uint64_t head = memory.Word(chunk + word_);
    const uint64_t size = head & ~kChunkFlags;
    if (size < 2 * word_ || chunk >= end_ || size > end_ - chunk || (head & kHasOwnMapping) != 0 ||
        ((head & kInThreadArena) != 0 && run.heap == 0)) {
      return 0;
    }
    return IsAtEnd(chunk + size) || (size & (arenas_.alignment() - 1)) == 0 ? chunk + size : 0;
  }
  // A heap ends with the top chunk, or with a fence and one more header.
  bool IsAtEnd(uint64_t address) const { return address + 4 * word_ > end_; }

  // A size counts only if it leads to further chunks. A torn one can look right and skip half the
  // heap.
  [[gnu::always_inline]] uint64_t CheckedAfter(HeapMemory& memory, const ChunkRun& run,
                                               uint64_t chunk) const {
    const uint64_t next = After(memory, run, chunk);
    if (next == 0 || IsAtEnd(next)) return next;
    const uint64_t further = After(memory, run, next);
    if (further == 0 || next - chunk < 4 * word_) return 0;
    return next - chunk < kLongJump || IsAtEnd(further) || After(memory, run, further) != 0 ? next
                                                                                            : 0;
  }

  void Step(HeapMemory& memory, const ChunkRun& run, std::vector<HeapSpan>& spans) {
    const uint64_t chunk = chunk_;
    const uint64_t next = CheckedAfter(memory, run, chunk);
    const auto add = [&](uint64_t start, uint64_t end, SpanKind kind) {
      AddSpan(spans, start, std::min(end, run.range.end), kind, run.heap != 0);
    };
    if (next == 0) {
      chunk_ = Recover(memory, run);
      if (chunk_ != chunk) add(chunk + word_, chunk_ + word_, SpanKind::kUnwalked);
      return;
    }
    if (landmarks_.empty() || chunk - landmarks_.back() >= HeapMemory::kPage)
      landmarks_.push_back(chunk);
    if (IsAtEnd(next)) {
      // malloc_trim leaves the top of a thread's arena alone.
      const SpanKind top = run.heap == 0 ? SpanKind::kTrimmable : SpanKind::kFree;
      add(chunk + word_, end_, next == end_ ? top : SpanKind::kRecords);
      chunk_ = run.range.end;
      return;
    }
    chunk_ = next;
    SpanKind kind = SpanKind::kChanging;
    if ((memory.Word(next + word_) & kPreviousIsUsed) == 0) {
      if (memory.Word(next) == next - chunk) kind = SpanKind::kTrimmable;
    } else if (run.heap == 0 || (memory.Word(chunk + word_) & kInThreadArena) != 0) {
      kind = caches_.KindOf(memory, run, chunk, next - chunk);
    }
    // A block that has grown the heap since the pass began is not read whole.
    if (kind == SpanKind::kBlock && next + word_ > run.range.end) kind = SpanKind::kChanging;
    AddSpan(spans, chunk + (kind == SpanKind::kBlock ? 2 : 1) * word_,
            std::min(next + word_, run.range.end), kind, run.heap != 0);
  }

  // Reads afresh, from ever earlier chunks, until their sizes lead to this place or past it.
  uint64_t Recover(HeapMemory& memory, const ChunkRun& run) {
    constexpr size_t kFurthestBack = 256;
    if (++tears_ > kMostTears) return run.range.end;
    for (size_t back = 0; back <= std::min(kFurthestBack, 2 * landmarks_.size());
         back = std::max<size_t>(2 * back, 1)) {
      memory.Refresh();
      end_ = arenas_.EndOf(memory, run);
      uint64_t chunk =
          back == 0 ? chunk_ : landmarks_[landmarks_.size() - std::min(back, landmarks_.size())];
      for (uint64_t next = 0; (next = CheckedAfter(memory, run, chunk)) != 0; chunk = next) {
        if (chunk >= chunk_) return chunk;
        if (IsAtEnd(next)) return run.range.end;
      }
    }
    landmarks_.clear();
    return NextBinnedChunk(memory, run);
  }

  // Guessing at a header could make blocks out of the program's data, but a bin leads to real ones.
  uint64_t NextBinnedChunk(HeapMemory& memory, const ChunkRun& run) {
    const auto [entry, is_new] = binned_.try_emplace(run.arena);
    std::vector<uint64_t>& chunks = entry->second;
    if (is_new) {
      chunks = arenas_.BinnedChunks(memory, run.arena);
      std::ranges::sort(chunks);
    }
    for (auto chunk = std::ranges::upper_bound(chunks, chunk_);
         chunk != chunks.end() && *chunk < run.range.end; ++chunk) {
      const uint64_t next = CheckedAfter(memory, run, *chunk);
      if (next != 0 && (next == end_ || memory.Word(next) == next - *chunk)) return *chunk;
    }
    return run.range.end;
  }

  const GlibcArenas arenas_;
  const uint64_t word_;
  GlibcCaches caches_;
  GlibcMappedChunks mapped_;
  int64_t thread_arenas_ = 0;

  AddressRange main_record_;    // Empty once this pass has listed it.
  std::vector<ChunkRun> runs_;  // Ascending, as they were when the pass began.
  size_t run_ = 0;
  uint64_t chunk_ = 0;               // The next in that run, or 0 before its first.
  uint64_t end_ = 0;                 // Of that run, as last read.
  std::vector<uint64_t> landmarks_;  // A chunk of each page that has been walked in it.
  std::map<uint64_t, std::vector<uint64_t>> binned_;  // By arena.
  int tears_ = 0;
};

}  // namespace

std::unique_ptr<HeapWalker> FindGlibcWalker(HeapMemory& memory) {
  const std::optional<GlibcArenas> arenas = GlibcArenas::Find(memory);
  return arenas ? std::make_unique<GlibcWalker>(*arenas, memory.word_size()) : nullptr;
}

}  // namespace mlbpf
