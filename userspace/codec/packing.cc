#include "codec/packing.h"

#include <zlib.h>

#include <protozero/buffer_string.hpp>
#include <protozero/varint.hpp>

namespace mlbpf {
namespace {

constexpr size_t kBlockColumns = 6;
constexpr uint64_t kBestZlibRatio = 1032;

absl::StatusOr<uint64_t> TakeVarint(std::string_view& bytes) {
  const char* next = bytes.data();
  try {
    const uint64_t value = protozero::decode_varint(&next, bytes.data() + bytes.size());
    bytes.remove_prefix(next - bytes.data());
    return value;
  } catch (const protozero::exception&) {
    return Damaged("a number does not end");
  }
}

}  // namespace

absl::Status Damaged(std::string_view what) {
  return absl::DataLossError("it is damaged: " + std::string(what));
}

std::string Compress(std::string_view bytes) {
  std::string blob;
  protozero::add_varint_to_buffer(&blob, bytes.size());
  const size_t start = blob.size();
  uLongf size = compressBound(bytes.size());
  blob.resize(start + size);
  if (compress2(reinterpret_cast<Bytef*>(&blob[start]), &size,
                reinterpret_cast<const Bytef*>(bytes.data()), bytes.size(), Z_BEST_SPEED) != Z_OK) {
    throw std::bad_alloc();  // With room for the worst case, nothing else can fail.
  }
  blob.resize(start + size);
  return blob;
}

absl::StatusOr<std::string> Decompress(std::string_view blob) {
  ASSIGN_OR_RETURN(const uint64_t claimed, TakeVarint(blob));
  if (claimed > blob.size() * kBestZlibRatio) return Damaged("a record has an impossible length");
  auto size = static_cast<uLongf>(claimed);
  std::string bytes(size, '\0');
  if (uncompress(reinterpret_cast<Bytef*>(bytes.data()), &size,
                 reinterpret_cast<const Bytef*>(blob.data()), blob.size()) != Z_OK ||
      size != bytes.size()) {
    return Damaged("a record fails its checksum");
  }
  return bytes;
}

std::string PackNumbers(std::span<const uint64_t> numbers) {
  std::string bytes;
  uint64_t previous = 0;
  for (const uint64_t number : numbers) {
    protozero::add_varint_to_buffer(
        &bytes, protozero::encode_zigzag64(static_cast<int64_t>(number - previous)));
    previous = number;
  }
  return bytes;
}

absl::StatusOr<std::vector<uint64_t>> UnpackNumbers(std::string_view bytes) {
  std::vector<uint64_t> numbers;
  for (uint64_t number = 0; !bytes.empty(); numbers.push_back(number)) {
    ASSIGN_OR_RETURN(const uint64_t step, TakeVarint(bytes));
    number += protozero::decode_zigzag64(step);
  }
  return numbers;
}

std::string PackBlocks(std::span<const Block> blocks) {
  std::vector<uint64_t> numbers(blocks.size() * kBlockColumns);
  for (size_t i = 0; i < blocks.size(); ++i) {
    const Block& block = blocks[i];
    const uint64_t row[kBlockColumns] = {block.address, block.size,
                                         block.born_ns, static_cast<uint64_t>(block.site),
                                         block.thread,  static_cast<uint64_t>(block.verdict)};
    for (size_t column = 0; column < kBlockColumns; ++column) {
      numbers[column * blocks.size() + i] = row[column];
    }
  }
  return PackNumbers(numbers);
}

absl::Status UnpackBlocks(std::string_view bytes, std::vector<Block>& append_to) {
  ASSIGN_OR_RETURN(const std::vector<uint64_t> numbers, UnpackNumbers(bytes));
  if (numbers.size() % kBlockColumns != 0) return Damaged("a list of blocks is uneven");
  const size_t count = numbers.size() / kBlockColumns;
  for (size_t i = 0; i < count; ++i) {
    const auto at = [&](size_t column) { return numbers[column * count + i]; };
    if (at(5) > static_cast<uint64_t>(Verdict::kUnjudged)) return Damaged("a verdict is unknown");
    append_to.push_back({.address = at(0),
                         .size = at(1),
                         .born_ns = at(2),
                         .site = static_cast<SiteId>(at(3)),
                         .thread = static_cast<uint32_t>(at(4)),
                         .verdict = static_cast<Verdict>(at(5))});
  }
  return absl::OkStatus();
}

}  // namespace mlbpf
