// A process's memory, as the scan for pointers sees it.
#pragma once

#include <cstdint>
#include <optional>

#include "absl/functional/function_ref.h"
#include "absl/types/span.h"
#include "base/address_range.h"
#include "base/status.h"

namespace mlbpf {

class MemoryReader {
 public:
  using Visitor = absl::FunctionRef<void(uint64_t address, absl::Span<const uint8_t> bytes)>;

  virtual ~MemoryReader() = default;

  // Visits `range` in ascending pieces, which are cut only between pages. It leaves out pages that
  // cannot hold a pointer, such as those never written, and those that it must leave on a disk or
  // in swap, of which it keeps count. Any other unread page is an error.
  virtual absl::Status ForEachPiece(AddressRange range, Visitor visit) = 0;

  // An unsigned number of `size` bytes. Empty if it cannot be read. A visitor may call this.
  virtual std::optional<uint64_t> ReadWord(uint64_t address, int size) = 0;
};

}  // namespace mlbpf
