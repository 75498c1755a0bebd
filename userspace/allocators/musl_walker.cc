#include "allocators/musl_walker.h"

#include <algorithm>
#include <cstdint>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "base/address_range.h"
#include "target/memory_areas.h"

namespace mlbpf {
namespace {

// Blocks lie in the equal slots of a group. A group has a record, and the records fill pages that
// form a list. Each such page starts with a secret, the next page and its count of records.
class MuslWalker : public HeapWalker {
 public:
  MuslWalker(uint64_t first_page, uint64_t word_size) : first_page_(first_page), word_(word_size) {}

  bool IsRecordPage(HeapMemory& memory, uint64_t page) const {
    return page != 0 && page % kPage == 0 && memory.Word(page) == memory.Word(first_page_) &&
           memory.Number(page + kSecretBytes + word_, 4) ==
               (kPage - header_bytes()) / record_bytes();
  }

  void BeginPass(HeapMemory& memory) override {
    groups_.clear();
    next_ = 0;
    absl::flat_hash_set<uint64_t> seen;
    for (uint64_t page = first_page_; IsRecordPage(memory, page) && seen.insert(page).second;
         page = memory.Word(page + kSecretBytes)) {
      groups_.push_back({page, 0});
      for (uint64_t record = page + header_bytes(); record + record_bytes() <= page + kPage;
           record += record_bytes()) {
        if (const uint64_t group = memory.Word(record + 2 * word_))
          groups_.push_back({group, record});
      }
    }
    std::ranges::sort(groups_, {}, &Group::address);
  }

  void Advance(HeapMemory& memory, uint64_t end, std::vector<HeapSpan>& spans) override {
    for (; next_ < groups_.size() && groups_[next_].address < end; ++next_) {
      const auto [address, record] = groups_[next_];
      if (record == 0) {
        spans.push_back({{address, address + kPage}, SpanKind::kRecords});
      } else if (memory.Word(address) == record && memory.Word(record + 2 * word_) == address) {
        AddGroup(memory, groups_[next_], spans);
      }
    }
  }

  static constexpr uint64_t kPage = HeapMemory::kPage;

 private:
  struct Group {
    uint64_t address = 0;
    uint64_t record = 0;  // 0 for a page of records.
  };

  static constexpr uint64_t kSecretBytes = 8;
  static constexpr uint64_t kUnit = 16;
  // The last bytes of a slot are the header of the next.
  static constexpr uint64_t kSlotHeader = 4;

  uint64_t header_bytes() const { return kSecretBytes + 2 * word_; }
  uint64_t record_bytes() const { return 4 * word_ + 8; }

  static uint64_t SlotSize(uint64_t size_class) {
    constexpr uint16_t kUnits[] = {1,    2,    3,    4,    5,    6,    7,    8,    9,    10,
                                   12,   15,   18,   20,   25,   31,   36,   42,   50,   63,
                                   72,   84,   102,  127,  146,  170,  204,  255,  292,  340,
                                   409,  511,  584,  682,  818,  1023, 1169, 1364, 1637, 2047,
                                   2340, 2730, 3276, 4095, 4680, 5460, 6552, 8191};
    return size_class < std::size(kUnits) ? kUnit * kUnits[size_class] : 0;
  }

  // A record is two links, the group, two masks of free slots, and one word of bit fields.
  void AddGroup(HeapMemory& memory, const Group& group, std::vector<HeapSpan>& spans) const {
    const uint64_t masks = group.record + 3 * word_;
    const uint64_t free = memory.Number(masks, 4) | memory.Number(masks + 4, 4);
    const uint64_t bits = memory.Word(masks + 8);
    const auto field = [&](uint64_t offset, uint64_t width) {
      const uint64_t shift = memory.platform().big_endian ? 8 * word_ - offset - width : offset;
      return bits >> shift & ((uint64_t{1} << width) - 1);
    };
    const uint64_t last_slot = field(0, 5);
    const uint64_t pages = field(12, 8 * word_ - 12);
    const uint64_t stride =
        last_slot == 0 && pages != 0 ? pages * kPage - kUnit : SlotSize(field(6, 6));
    const uint64_t first = group.address + kUnit;
    if (stride == 0 || stride >> 48 != 0 ||
        !FindArea(memory.areas(), first + (last_slot + 1) * stride - 1))
      return;
    spans.push_back({{group.address, first}, SpanKind::kRecords});
    for (uint64_t slot = 0; slot <= last_slot; ++slot) {
      const AddressRange range = {first + slot * stride, first + (slot + 1) * stride};
      if ((free >> slot & 1) != 0) {
        spans.push_back({range, SpanKind::kFree});
      } else {
        AddSlot(memory, range, slot, spans);
      }
    }
  }

  // The byte that lies three before a block has the number of its slot, and says how much of the
  // slot is left over behind it. The same byte before the slot may say that the block starts later.
  static void AddSlot(HeapMemory& memory, AddressRange slot, uint64_t number,
                      std::vector<HeapSpan>& spans) {
    enum : uint64_t { kRestIsStored = 5, kHoldsGroup = 6, kStartsLater = 7 };
    uint64_t start = slot.start;
    if (memory.Number(start - 3, 1) >> 5 == kStartsLater)
      start += kUnit * memory.Number(start - 2, 2);
    const uint64_t mark = memory.Number(start - 3, 1);
    if (mark >> 5 == kHoldsGroup) return;
    const uint64_t end = slot.end - kSlotHeader;
    const uint64_t rest = mark >> 5 == kRestIsStored ? memory.Number(end - 4, 4) : mark >> 5;
    if (mark % 32 != number || mark >> 5 == kStartsLater || start > end || rest > end - start) {
      spans.push_back({slot, SpanKind::kChanging});
      return;
    }
    if (start != slot.start) spans.push_back({{slot.start, start}, SpanKind::kRecords});
    spans.push_back({{start, end - rest}, SpanKind::kBlock});
    spans.push_back({{end - rest, slot.end}, SpanKind::kRecords});
  }

  const uint64_t first_page_;
  const uint64_t word_;
  std::vector<Group> groups_;  // Ascending. A small group lies in a slot of a larger one.
  size_t next_ = 0;
};

}  // namespace

// The allocator's globals start with the secret, and a few words later have the first and the last
// page.
std::unique_ptr<HeapWalker> FindMuslWalker(HeapMemory& memory) {
  constexpr uint64_t kReach = 12;
  const uint64_t word_size = memory.word_size();
  std::unique_ptr<HeapWalker> found;
  memory.ForEachGlobalWord(/*with_zeroed=*/true, [&](uint64_t address, uint64_t page) {
    if (found != nullptr || page % MuslWalker::kPage != 0 || !memory.IsAnonymous({page, page + 1}))
      return;
    const MuslWalker walker(page, word_size);
    if (!walker.IsRecordPage(memory, page) ||
        !walker.IsRecordPage(memory, memory.Word(address + word_size)))
      return;
    for (uint64_t back = 1; back <= kReach; ++back) {
      const uint64_t secret = memory.Word(address - back * word_size);
      if (secret != 0 && secret == memory.Word(page))
        found = std::make_unique<MuslWalker>(page, word_size);
    }
  });
  return found;
}

}  // namespace mlbpf
