#include "allocators/glibc_arenas.h"

#include <elf.h>

#include <algorithm>
#include <set>

#include "target/memory_areas.h"

namespace mlbpf {
namespace {

constexpr size_t kMostArenas = 4096;
constexpr uint64_t kLargestTopOffset = 128;

}  // namespace

GlibcArenas::GlibcArenas(const Platform& platform)
    : word_(platform.word_size), alignment_(platform.machine == EM_386 ? 16 : 2 * word_) {}

// Both links of an empty bin point two words before it, and the last bin is never used.
std::optional<GlibcArenas> GlibcArenas::Find(HeapMemory& memory) {
  const uint64_t word_size = memory.word_size();
  std::vector<uint64_t> last_bins;
  memory.ForEachGlobalWord(/*with_zeroed=*/false, [&](uint64_t address, uint64_t word) {
    if (word != address - 3 * word_size) return;
    const uint64_t bin = address - word_size;
    if (!last_bins.empty() && last_bins.back() == bin - 2 * word_size) last_bins.pop_back();
    last_bins.push_back(bin);
  });
  // A second copy of the library, as dlmopen loads it, does not get the program break.
  std::optional<GlibcArenas> found;
  for (const uint64_t bin : last_bins) {
    GlibcArenas arenas(memory.platform());
    if (!arenas.Recognize(memory, bin)) continue;
    arenas.FindBreakStart(memory);
    if (arenas.break_field_ != 0) return arenas;
    if (!found) found = arenas;
  }
  return found;
}

bool GlibcArenas::Recognize(HeapMemory& memory, uint64_t last_bin) {
  const uint64_t top = last_bin - 2 * kBins * word_;
  for (uint64_t link = top + 2 * word_; link <= last_bin; link += word_) {
    if (memory.Word(link) == 0) return false;
  }
  // Only the ring tells where an arena starts.
  const uint64_t first_next = memory.Word(last_bin + 2 * word_ + kBinMapBytes);
  for (top_offset_ = 8; top_offset_ <= kLargestTopOffset; top_offset_ += word_) {
    main_ = top - top_offset_;
    if (first_next == main_) return true;
    if (first_next % HeapMemory::kPage > kLargestTopOffset ||
        memory.Word(first_next & -HeapMemory::kPage) != first_next) {
      continue;
    }
    if (memory.Word(Next(List(memory).back())) == main_) return true;
  }
  return false;
}

// It follows the present and the highest size of the mapped chunks. The heap ends with a page.
void GlibcArenas::FindBreakStart(HeapMemory& memory) {
  constexpr int kTries = 3;
  constexpr uint64_t kReach = 64 << 10;
  for (int tries = 0; tries < kTries && break_field_ == 0; ++tries) {
    memory.Refresh();
    const uint64_t top = memory.Word(main_ + top_offset_);
    const uint64_t size = SystemBytes(memory);
    memory.ForEachWord({main_ - std::min(main_, kReach), main_ + kReach},
                       [&](uint64_t address, uint64_t start) {
                         if (top - start >= size || (start + size) % HeapMemory::kPage != 0) return;
                         // The first chunk has no free one before it, and no other flag.
                         if (memory.Word(FirstChunkFrom(start) + word_) % 8 != 1) return;
                         const uint64_t mapped = memory.Word(address - 2 * word_);
                         const uint64_t most = memory.Word(address - word_);
                         if ((mapped | most) % HeapMemory::kPage == 0 && mapped <= most &&
                             !Record(main_).Contains(address) &&
                             (break_field_ == 0 || start < memory.Word(break_field_))) {
                           break_field_ = address;
                         }
                       });
  }
}

std::vector<uint64_t> GlibcArenas::List(HeapMemory& memory) const {
  std::vector<uint64_t> arenas = {main_};
  while (arenas.size() < kMostArenas) {
    // Any other arena follows the header of its first heap, which starts with its address.
    const uint64_t next = memory.Word(Next(arenas.back()));
    if (next == 0 || memory.Word(next & -HeapMemory::kPage) != next ||
        std::ranges::count(arenas, next) != 0)
      break;
    arenas.push_back(next);
  }
  return arenas;
}

std::vector<ChunkRun> GlibcArenas::RunsOf(HeapMemory& memory, uint64_t arena) const {
  constexpr uint64_t kNotContiguous = 2;
  const uint64_t top = memory.Word(arena + top_offset_);
  std::vector<ChunkRun> runs;
  if (arena == main_) {
    const MemoryArea* area = FindArea(memory.areas(), top);
    if (break_field_ != 0 && (memory.Number(arena + 4, 4) & kNotContiguous) == 0) {
      ChunkRun& run =
          runs.emplace_back(ChunkRun{{FirstChunkFrom(memory.Word(break_field_))}, arena});
      run.range.end = EndOf(memory, run);
    } else if (area != nullptr && !Record(arena).Contains(top)) {
      runs.push_back({area->range, arena, 0, /*knows_first_chunk=*/false});
    }
    return runs;
  }
  // A heap is aligned to its largest size, which depends on the size of words and of huge pages.
  // Its header has the arena, the heap before it and its size.
  uint64_t heap = 0;
  for (int bits = 20; bits <= 32 && (heap == 0 || memory.Word(heap) != arena); ++bits)
    heap = top >> bits << bits;
  const uint64_t header_bytes = arena % HeapMemory::kPage;
  for (std::set<uint64_t> seen; memory.Word(heap) == arena && seen.insert(heap).second;
       heap = memory.Word(heap + word_)) {
    const uint64_t first = heap + header_bytes == arena ? Record(arena).end : heap + header_bytes;
    ChunkRun& run = runs.emplace_back(ChunkRun{{FirstChunkFrom(first)}, arena, heap});
    run.range.end = EndOf(memory, run);
  }
  return runs;
}

uint64_t GlibcArenas::EndOf(HeapMemory& memory, const ChunkRun& run) const {
  if (!run.knows_first_chunk) return run.range.end;
  if (run.heap != 0) return run.heap + memory.Word(run.heap + 2 * word_);
  return memory.Word(break_field_) + SystemBytes(memory);
}

std::vector<uint64_t> GlibcArenas::BinnedChunks(HeapMemory& memory, uint64_t arena) const {
  constexpr int kMostInBin = 1024;
  std::vector<uint64_t> chunks = {memory.Word(arena + top_offset_)};
  for (uint64_t bin = 0; bin < kBins; ++bin) {
    const uint64_t head = arena + top_offset_ + 2 * bin * word_;
    uint64_t last = head;
    for (int count = 0; count < kMostInBin; ++count) {
      const uint64_t chunk = memory.Word(last + 2 * word_);
      if (chunk == head || memory.Word(chunk + 3 * word_) != last) break;
      chunks.push_back(last = chunk);
    }
  }
  return chunks;
}

std::optional<uint64_t> GlibcArenas::MappedBytes(HeapMemory& memory) const {
  if (break_field_ == 0) return std::nullopt;
  return memory.Word(break_field_ - 2 * word_);
}

}  // namespace mlbpf
