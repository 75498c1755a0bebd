// The bytes of a history or a capture that are not messages: compressed blobs, and lists of numbers
// and blocks.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/status.h"
#include "model/block.h"

namespace mlbpf {

absl::Status Damaged(std::string_view what);

// The length as a varint, then a zlib stream, whose checksum shows damage.
std::string Compress(std::string_view bytes);
absl::StatusOr<std::string> Decompress(std::string_view blob);

// Each number less the one before it, as a zigzag varint.
std::string PackNumbers(std::span<const uint64_t> numbers);
absl::StatusOr<std::vector<uint64_t>> UnpackNumbers(std::string_view bytes);

// One list of numbers: every address, then every size, birth time, site, thread and verdict.
std::string PackBlocks(std::span<const Block> blocks);
absl::Status UnpackBlocks(std::string_view bytes, std::vector<Block>& append_to);

}  // namespace mlbpf
