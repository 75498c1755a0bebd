#include "probes/overflow_check.h"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>

#include "target/page_map.h"

namespace mlbpf {
namespace {

struct GuardedEnd {
  uint64_t address;
  abi::GuardedBlock known;
};

// Reads a page at a time, because a heap's blocks come in the order of their addresses.
class TailReader {
 public:
  TailReader(int memory, const PageMap& page_map, int word_size, bool read_swap)
      : memory_(memory), page_map_(page_map), word_size_(word_size), read_swap_(read_swap) {}

  abi::Tail Read(const GuardedEnd& block) {
    const abi::Guard& guard = block.known.guard;
    const uint64_t end = block.address + block.known.block.size;
    abi::Tail tail = {};
    if (guard.count == 0 || !Copy(end, guard.count, tail.spare.bytes)) tail.spare = guard.spare;
    if (!guard.has_header || !Copy(end + guard.spare_size, word_size_, &tail.header)) {
      tail.header = abi::kSaneHeader;
    }
    return tail;
  }

  void Forget() { size_ = 0; }

 private:
  static constexpr uint64_t kPage = 4096;

  bool MayRead(uint64_t address) const {
    const absl::StatusOr<PageEntry> page = page_map_.At(address);
    return page.ok() && (page->swapped() ? read_swap_ : page->present() || page->written());
  }

  bool Copy(uint64_t address, uint64_t count, void* out) {
    if (address < start_ || address + count > start_ + size_) {
      if (!MayRead(address) || !MayRead(address + count - 1)) return false;
      start_ = address;
      const uint64_t wanted = (address + count + kPage - 1) / kPage * kPage - address;
      size_ =
          std::max<ssize_t>(pread(memory_, bytes_.data(), wanted, static_cast<off_t>(address)), 0);
      if (size_ < count) return false;
    }
    std::memcpy(out, bytes_.data() + (address - start_), count);
    return true;
  }

  const int memory_;
  const PageMap& page_map_;
  const int word_size_;
  const bool read_swap_;
  uint64_t start_ = 0;
  uint64_t size_ = 0;
  std::array<uint8_t, 2 * kPage> bytes_{};
};

}  // namespace

Overflow MeasureOverflow(const abi::OverflowEvent& event) {
  const abi::Guard& guard = event.known.guard;
  Overflow overflow = {
      .block = FromWire(abi::FreedBlock{event.key, event.known.block}).block,
      .header_is_damaged = !abi::is_sane_header(event.tail.header, event.word_size),
      .has_spare_bytes = guard.spare_size != 0,
      .release = StackId{event.release_stack},
      .writer = StackId{event.writer_stack},
      .writer_pc = event.writer_pc};
  for (int i = 0; i < abi::kGuardBytes; ++i) {
    if (guard.spare.bytes[i] != event.tail.spare.bytes[i]) overflow.extent = i + 1;
  }
  if (overflow.header_is_damaged) {
    // Only a header's top three bytes are known to have been zero.
    const uint64_t used = (std::bit_width(event.tail.header) + 7) / 8;
    overflow.extent = guard.spare_size + (used > 5 ? used : 1);
  }
  return overflow;
}

absl::StatusOr<std::vector<Overflow>> FindOverflows(RecordStore& records, ProgramId program,
                                                    const ProcessDir& thread, int word_size,
                                                    bool read_swap) {
  ASSIGN_OR_RETURN(const PageMap page_map, PageMap::Open(thread));
  ASSIGN_OR_RETURN(const Fd memory, OpenFile(thread.Path("mem"), O_RDONLY));
  std::vector<GuardedEnd> blocks;
  RETURN_IF_ERROR(
      records.ForEachGuard(program, [&](const abi::BlockKey& key, const abi::GuardedBlock& known) {
        if (known.guard.count || known.guard.has_header) blocks.push_back({key.address, known});
      }));
  std::ranges::sort(blocks, {}, &GuardedEnd::address);

  std::vector<Overflow> overflows;
  TailReader reader(memory.get(), page_map, word_size, read_swap);
  for (const GuardedEnd& block : blocks) {
    if (const abi::Tail tail = reader.Read(block);
        is_intact(&block.known.guard, &tail, word_size)) {
      continue;
    }
    // A header may have been read while it changed. A release, or a question about the usable
    // size, changes the record before the program can touch the bytes.
    reader.Forget();
    const abi::OverflowEvent event = {.key = {static_cast<uint32_t>(program), 0, block.address},
                                      .known = block.known,
                                      .tail = reader.Read(block),
                                      .word_size = static_cast<uint64_t>(word_size)};
    const std::optional<abi::GuardedBlock> now = records.Find(event.key);
    if (now && std::memcmp(&*now, &block.known, sizeof *now) == 0 &&
        !is_intact(&block.known.guard, &event.tail, word_size) &&
        !is_still_unzeroed(&block.known.guard, &event.tail, word_size)) {
      overflows.push_back(MeasureOverflow(event));
    }
  }
  return overflows;
}

}  // namespace mlbpf
