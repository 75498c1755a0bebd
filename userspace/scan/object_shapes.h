// Recognises blocks that C++ and Rust programs rightly hold by a pointer into their middle.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "model/block.h"
#include "target/memory_reader.h"

namespace mlbpf {

class ObjectShapes {
 public:
  ObjectShapes(MemoryReader& memory, const std::vector<AddressRange>& constants, int word_size)
      : memory_(memory), constants_(constants), word_size_(word_size) {}

  // An array from new[] starts with its count. A length in bytes passes too.
  bool StartsWithCount(uint64_t size, uint64_t first) const {
    return first != 0 && size > word_size_ && first <= size - word_size_ &&
           (size - word_size_) % first == 0;
  }

  // The reference-counted std::string of libstdc++'s old ABI, which exceptions still use.
  bool IsOldString(uint64_t size, uint64_t length, uint64_t capacity) const {
    return length <= capacity && capacity + 3 * word_size_ + 1 == size;
  }

  // Whether `word` is the vtable pointer of a base that lies `offset` bytes into its object.
  bool IsVtable(uint64_t word, uint64_t offset);

  // Whether the block is one of Rust's hash tables, with its control bytes at that offset.
  bool IsHashTable(const Block& block, uint64_t offset);

  // Whether the block is one that a protobuf message refers to by that offset, from `holder`.
  bool IsProtobufField(const Block& block, uint64_t offset, uint64_t holder);

 private:
  MemoryReader& memory_;
  const std::vector<AddressRange>& constants_;
  uint64_t word_size_;
  absl::flat_hash_map<uint64_t, std::optional<uint64_t>> offsets_to_top_;
  absl::flat_hash_map<SiteId, int> table_mismatches_;
  absl::flat_hash_map<SiteId, int> field_mismatches_;
};

}  // namespace mlbpf
