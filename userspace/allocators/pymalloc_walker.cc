#include "allocators/pymalloc_walker.h"

#include <algorithm>
#include <bitset>
#include <cstdint>
#include <vector>

namespace mlbpf {
namespace {

// Blocks lie in pools of one size each. A pool is aligned, and its header is enough to know it by.
class PymallocWalker : public HeapWalker {
 public:
  void BeginPass(HeapMemory&) override { next_ = block_bytes_ = 0; }

  void Advance(HeapMemory& memory, uint64_t end, std::vector<HeapSpan>& spans) override {
    next_ = std::max(next_, (memory.piece().start + kPoolBytes - 1) & -kPoolBytes);
    for (; next_ < std::min(end, memory.piece().end); next_ += kPoolBytes)
      AddPool(memory, next_, spans);
  }

  int64_t managed_bytes() const override { return static_cast<int64_t>(block_bytes_); }

 private:
  static constexpr uint64_t kPoolBytes = 16 << 10;
  static constexpr uint64_t kStep = 16;
  // The fields of the header. Blocks from `kUncut` on have never been used.
  enum : uint64_t {
    kUsed = 0,
    kFirstFree = 8,
    kSizeClass = 36,
    kUncut = 40,
    kLastCut = 44,
    kHeader = 48
  };

  void AddPool(HeapMemory& memory, uint64_t pool, std::vector<HeapSpan>& spans) {
    const uint64_t size = (memory.Number(pool + kSizeClass, 4) + 1) * kStep;
    const uint64_t cut = memory.Number(pool + kUncut, 4) - kHeader;
    uint64_t link = memory.Word(pool + kFirstFree);
    if (size > kLargestPymallocBlock || memory.Number(pool + kLastCut, 4) != kPoolBytes - size ||
        cut > kPoolBytes - kHeader || cut % size != 0 || (link != 0 && link - pool >= kPoolBytes))
      return;
    // An int at the start of a page can look like the header of one of glibc's chunks.
    memory.Reserve({pool, pool + kPoolBytes});
    const uint64_t first = pool + kHeader;
    std::bitset<kPoolBytes / kStep> is_free;
    for (; link - first < cut && (link - first) % size == 0 && !is_free[(link - first) / size];
         link = memory.Word(link))
      is_free[(link - first) / size] = true;
    const uint64_t used = memory.Number(pool + kUsed, 4);
    AddSpan(spans, pool, first, SpanKind::kRecords);
    if (link != 0 || used + is_free.count() != cut / size)
      return AddSpan(spans, first, pool + kPoolBytes, SpanKind::kUnwalked);
    for (uint64_t i = 0; i < cut / size; ++i)
      AddSpan(spans, first + i * size, first + (i + 1) * size,
              is_free[i] ? SpanKind::kFree : SpanKind::kBlock);
    if (first + cut < pool + kPoolBytes)
      AddSpan(spans, first + cut, pool + kPoolBytes, SpanKind::kFree);
    block_bytes_ += used * size;
  }

  uint64_t next_ = 0;
  uint64_t block_bytes_ = 0;
};

}  // namespace

std::unique_ptr<HeapWalker> MakePymallocWalker() { return std::make_unique<PymallocWalker>(); }

}  // namespace mlbpf
