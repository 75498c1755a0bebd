#include "analysis/unjudged_memory.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "analysis/inventories.h"
#include "base/units.h"

namespace mlbpf {
namespace {

// The loader's tables and the libraries' data take a few MiB in any large program. Between these
// two amounts, memory is much if it is also that share of the whole.
constexpr int64_t kLeastUnjudged = 4 << 20;
constexpr int64_t kAlwaysMuch = 16 << 20;
constexpr double kLargeShare = 0.25;

// The kernel's stats, less the live blocks.
UntracedMemory EstimateUntraced(const Process& process) {
  const ProcessStats& os = process.os;
  const int64_t beside_blocks = os.heap_used_bytes - process.totals.live.bytes;
  return {
      .heap_bytes = process.coverage == Coverage::kExact ? 0 : std::max<int64_t>(beside_blocks, 0),
      .mapping_bytes =
          std::max<int64_t>(os.mapping_used_bytes + std::min<int64_t>(beside_blocks, 0), 0)};
}

std::string GuessAtHeap(const Process& process) {
  if (WasWalked(process))
    return "a part of the heap that could not be walked, or the memory of an allocator of its own "
           "on sbrk";
  return process.coverage == Coverage::kExact
             ? "free memory, or that of an allocator of its own on sbrk"
             : "blocks from before the tracing began, or free memory";
}

std::string GuessAtMappings(const Process& process) {
  if (!process.runtime_memory.empty()) return process.runtime_memory;
  if (process.coverage != Coverage::kExact && !WasWalked(process)) {
    return "older blocks, or the memory of an allocator that mlbpf does not know";
  }
  return "the memory of an allocator that mlbpf does not know";
}

UnjudgedMemory FindHeld(const Process& process) {
  const UntracedMemory memory = process.untraced ? *process.untraced : EstimateUntraced(process);
  const std::pair<int64_t, std::string> parts[] = {{memory.mapping_bytes, GuessAtMappings(process)},
                                                   {memory.heap_bytes, GuessAtHeap(process)},
                                                   {memory.global_bytes, "its global variables"},
                                                   {memory.shared_bytes, "shared memory"},
                                                   {memory.swap_bytes, "pages in swap"}};
  int64_t bytes = 0;
  for (const auto& part : parts) bytes += part.first;
  const int64_t whole = process.os.anon_bytes + process.os.swap_bytes;
  if (bytes < kLeastUnjudged || (bytes < kAlwaysMuch && bytes < kLargeShare * whole)) return {};
  return {bytes, absl::StrCat(FormatSize(bytes), " was not judged, likely ",
                              std::ranges::max(parts).second)};
}

UnjudgedMemory FindGrowing(const Process& process) {
  double rate = 0;
  for (const GrowthPart& part : process.growth.parts) {
    if (part.place == GrowthPlace::kMappings || part.place == GrowthPlace::kAnonymous ||
        part.place == GrowthPlace::kManagedHeap) {
      rate += part.bytes_per_second;
    }
  }
  if (rate <= 0 || rate < kLargeShare * process.growth.bytes_per_second) return {};
  const auto bytes = static_cast<int64_t>(rate * process.growth.observed_seconds);
  return {bytes, absl::StrCat(FormatSize(bytes), " of its growth was not judged, likely ",
                              GuessAtMappings(process))};
}

}  // namespace

UnjudgedMemory FindUnjudgedMemory(const Process& process) {
  // Without its blocks, a report makes no claim that this would have to limit.
  if (process.is_inspected() && WasWalked(process)) return FindHeld(process);
  if (process.coverage > Coverage::kSinceAttach || process.is_kernel()) return {};
  const UnjudgedMemory held = FindHeld(process);
  return held.text.empty() ? FindGrowing(process) : held;
}

}  // namespace mlbpf
