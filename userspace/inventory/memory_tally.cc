#include "inventory/memory_tally.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "base/address_range.h"

namespace mlbpf {
namespace {

constexpr uint64_t kTallyPage = 4096;
// A gap between spans that is no longer is a header.
constexpr uint64_t kLongestHeader = 64;
// The loader's tables and the main thread's TLS lie in mappings, and take up to this much.
constexpr int64_t kLoadersMappings = 512 << 10;

int64_t WholePagesIn(AddressRange range) {
  return std::max<int64_t>(static_cast<int64_t>((range.end & -kTallyPage) -
                                                ((range.start + kTallyPage - 1) & -kTallyPage)),
                           0);
}

}  // namespace

void MemoryTally::Add(const Region& region, bool is_shared, uint64_t address,
                      absl::Span<const uint8_t> bytes, absl::Span<const HeapSpan> spans) {
  if (is_shared) {
    if (region.counts_as != nullptr) unwalked_.shared_bytes += std::ssize(bytes);
    return;
  }
  uint64_t done = address;
  AddressRange trimmable;
  for (const auto& [range, kind, in_thread_arena] : spans) {
    const AddressRange part = {std::max(range.start, address),
                               std::min(range.end, address + bytes.size())};
    const auto size = static_cast<int64_t>(part.size());
    if (part.start - done <= kLongestHeader) {
      use_.other_bytes += static_cast<int64_t>(part.start - done);
    } else {
      AddGap(region, done, bytes.subspan(done - address, part.start - done));
    }
    done = part.end;
    if (kind == SpanKind::kBlock) {
      use_.in_use_bytes += size;
    } else if (kind == SpanKind::kFree || kind == SpanKind::kTrimmable) {
      use_.free_bytes += size;
      if (in_thread_arena) thread_arena_free_bytes_ += size;
    } else {
      use_.other_bytes += size;
      if (kind == SpanKind::kUnwalked) torn_bytes_ += size;
    }
    // malloc_trim first joins the chunks of the fastbins with their free neighbours.
    if (kind != SpanKind::kTrimmable) continue;
    if (trimmable.end != part.start)
      use_.trimmable_bytes += WholePagesIn(std::exchange(trimmable, part));
    trimmable.end = part.end;
  }
  use_.trimmable_bytes += WholePagesIn(trimmable);
  AddGap(region, done, bytes.subspan(done - address));
}

void MemoryTally::AddGap(const Region& region, uint64_t address, absl::Span<const uint8_t> bytes) {
  int64_t size = std::ssize(bytes);
  // gcore writes zeros for the pages that were never touched.
  for (size_t at = -address % kTallyPage; is_core_ && at + kTallyPage <= bytes.size();
       at += kTallyPage) {
    if (bytes[at] == 0 && std::memcmp(&bytes[at], &bytes[at + 1], kTallyPage - 1) == 0)
      size -= kTallyPage;
  }
  const bool is_stack = region.kind == RootKind::kStack || region.kind == RootKind::kNone;
  (is_stack ? use_.stack_bytes : use_.other_bytes) += size;
  if (region.counts_as != nullptr && bytes.size() > kLongestHeader)
    unwalked_.*region.counts_as += size;
}

UntracedMemory MemoryTally::unwalked() const {
  UntracedMemory memory = unwalked_;
  if (memory.mapping_bytes + memory.heap_bytes < kLoadersMappings)
    memory.mapping_bytes = memory.heap_bytes = 0;
  memory.heap_bytes += torn_bytes_;
  return memory;
}

}  // namespace mlbpf
