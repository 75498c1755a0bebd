// Recognises a block by itself. shapes.h recognises those that need their neighbours.
#pragma once

#include <cstdint>

#include "absl/types/span.h"
#include "base/address_range.h"
#include "inventory/block_table.h"
#include "inventory/type_finder.h"
#include "target/platform.h"

namespace mlbpf {

// What the first bytes of a block say about it.
struct BlockContents {
  Shape shape = Shape::kNone;
  uint32_t type = 0;
  bool takes_second_word = false;
  bool takes_later_word = false;
};

// `bytes` start the block, and are whole words.
BlockContents ReadContents(absl::Span<const uint8_t> bytes, uint64_t size, const Platform& platform,
                           AddressRange heap, TypeFinder& types);

}  // namespace mlbpf
