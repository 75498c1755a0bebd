// A process's memory as a walker reads it: single fields, at addresses that it cannot trust.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/types/span.h"
#include "base/address_range.h"
#include "target/memory_areas.h"
#include "target/memory_reader.h"
#include "target/platform.h"
#include "target/target.h"

namespace mlbpf {

class HeapMemory {
 public:
  static constexpr uint64_t kPage = 4096;

  HeapMemory(TargetMemory& memory, const Platform& platform)
      : memory_(memory), platform_(platform) {
    Refresh();
  }

  MemoryReader& reader() const { return memory_; }
  const Platform& platform() const { return platform_; }
  uint64_t word_size() const { return platform_.word_size; }
  const std::vector<MemoryArea>& areas() const { return memory_.areas(); }

  // What the pass has just read. It answers for its addresses until Refresh.
  void SetPiece(uint64_t start, absl::Span<const uint8_t> bytes) {
    Refresh();
    piece_ = current_ = {start, start + (bytes.size() & -word_size())};
    bytes_ = bytes.data();
  }
  AddressRange piece() const { return piece_; }
  // Forgets all that has been read.
  void Refresh() {
    current_ = {};
    page_addresses_.fill(kNoPage);
  }

  // What cannot be read gives 0. The address is rounded down to the size.
  [[gnu::always_inline]] uint64_t Word(uint64_t address) {
    address &= -word_size();
    const uint8_t* bytes = address - current_.start < current_.size()
                               ? bytes_ + (address - current_.start)
                               : Cached(address);
    return LoadWord(bytes, word_size());
  }
  // For a field that is at most a word wide.
  uint64_t Number(uint64_t address, uint64_t size) {
    const uint64_t offset = address % word_size() & -size;
    const uint64_t shift = platform_.big_endian ? word_size() - size - offset : offset;
    return Word(address) >> 8 * shift & UINT64_MAX >> (64 - 8 * size);
  }

  // A walker may tell those that come after it that a range is its own. Ranges come in ascending
  // order.
  void Reserve(AddressRange range) { reserved_.push_back(range); }
  bool IsReserved(uint64_t address) const {
    const auto range = std::ranges::upper_bound(reserved_, address, {}, &AddressRange::end);
    return range != reserved_.end() && range->Contains(address);
  }

  // Whether all of it is private, writable memory that belongs to no file.
  bool IsAnonymous(AddressRange range) const;
  // These two visit the words that are not zero, and must not be called during a pass.
  using WordVisitor = absl::FunctionRef<void(uint64_t address, uint64_t word)>;
  void ForEachWord(AddressRange range, WordVisitor visit);
  // Globals that start out as zero are looked at only `with_zeroed`.
  void ForEachGlobalWord(bool with_zeroed, WordVisitor visit);

 private:
  static constexpr size_t kCachedPages = 16;
  static constexpr uint64_t kNoPage = 1;

  [[gnu::noinline]] const uint8_t* Cached(uint64_t address);

  TargetMemory& memory_;
  const Platform platform_;
  AddressRange piece_;
  AddressRange current_;  // The piece, or nothing once it is out of date.
  std::vector<AddressRange> reserved_;
  const uint8_t* bytes_ = nullptr;
  std::vector<uint8_t> pages_ = std::vector<uint8_t>(kCachedPages * kPage);
  std::array<uint64_t, kCachedPages> page_addresses_ = {};
};

}  // namespace mlbpf
