#include "target/core_target.h"

#include <elf.h>
#include <unistd.h>

#include <algorithm>
#include <map>
#include <optional>
#include <utility>

#include "absl/types/span.h"
#include "base/address_range.h"
#include "proc/maps.h"
#include "target/mapped_file.h"

namespace mlbpf {
namespace {

class CoreMemory : public TargetMemory {
 public:
  CoreMemory(const CoreFile& core, const std::vector<MemoryArea>& areas)
      : core_(core), areas_(areas) {}

  const std::vector<MemoryArea>& areas() const override { return areas_; }
  absl::Status CheckAlive() const override { return absl::OkStatus(); }
  UnreadMemory TakeUnread() override {
    UnreadMemory unread;
    for (const CoreSegment& segment : core_.segments) unread.missing_bytes += segment.missing_bytes;
    return unread;
  }

  absl::Status ForEachPiece(AddressRange range, Visitor visit) override {
    auto area = std::ranges::upper_bound(areas_, range.start, {},
                                         [](const MemoryArea& one) { return one.range.end; });
    for (; area != areas_.end() && area->range.start < range.end; ++area) {
      if (!area->may_hold_pointers) continue;
      const CoreSegment& segment = core_.segments[area - areas_.begin()];
      const uint64_t end = std::min(range.end, segment.range.start + segment.stored_bytes);
      for (uint64_t address = std::max(range.start, segment.range.start); address < end;) {
        const AddressRange data = NextData(segment, {address, end});
        const absl::Span<uint8_t> piece(buffer_.data(), data.size());
        if (!Copy(segment, data.start, piece)) return ErrnoError("cannot read the core");
        if (!piece.empty()) visit(data.start, piece);
        address = data.end;
      }
    }
    return absl::OkStatus();
  }

  bool ReadBytes(uint64_t address, absl::Span<uint8_t> bytes) override {
    const MemoryArea* area = FindArea(areas_, address);
    if (area == nullptr) return false;
    const CoreSegment& segment = core_.segments[area - areas_.data()];
    return address - segment.range.start + bytes.size() <= segment.stored_bytes &&
           Copy(segment, address, bytes);
  }

  std::optional<uint64_t> ReadWord(uint64_t address, int size) override {
    uint64_t word = 0;
    if (!ReadBytes(address, absl::MakeSpan(reinterpret_cast<uint8_t*>(&word), size)))
      return std::nullopt;
    return word;
  }

 private:
  static constexpr uint64_t kPage = 4096;

  // The kernel leaves holes in the file for the pages that the process never touched.
  AddressRange NextData(const CoreSegment& segment, AddressRange range) const {
    const uint64_t bias = segment.range.start - segment.file_offset;
    const off_t data = lseek(core_.fd.get(), static_cast<off_t>(range.start - bias), SEEK_DATA);
    if (data < 0 && errno == ENXIO) return {range.end, range.end};
    const off_t hole = lseek(core_.fd.get(), data, SEEK_HOLE);
    if (data >= 0 && hole > data) {
      range.start = std::clamp<uint64_t>((data + bias) & -kPage, range.start, range.end);
      range.end = std::min<uint64_t>(range.end, (hole + bias + kPage - 1) & -kPage);
    }
    return {range.start, std::min<uint64_t>(range.end, (range.start & -kPage) + buffer_.size())};
  }

  bool Copy(const CoreSegment& segment, uint64_t address, absl::Span<uint8_t> bytes) const {
    const auto offset = static_cast<off_t>(segment.file_offset + (address - segment.range.start));
    if (pread(core_.fd.get(), bytes.data(), bytes.size(), offset) != std::ssize(bytes))
      return false;
    core_.platform.SwapWords(bytes);
    return true;
  }

  const CoreFile& core_;
  const std::vector<MemoryArea>& areas_;
  std::vector<uint8_t> buffer_ = std::vector<uint8_t>(256 << 10);
};

}  // namespace

CoreTarget::CoreTarget(CoreFile core) : core_(std::move(core)) {
  std::map<uint64_t, const Mapping*> files;
  for (const Mapping& file : core_.files) files[file.range.start] = &file;
  const auto random_bytes = core_.auxiliary.find(AT_RANDOM);
  for (const CoreSegment& segment : core_.segments) {
    MemoryArea& area = areas_.emplace_back(
        MemoryArea{{segment.range, segment.readable, segment.writable, segment.executable}});
    if (const auto file = files.find(segment.range.start); file != files.end()) {
      area.path = file->second->path;
      area.inode = 1;
    } else if (random_bytes != core_.auxiliary.end() &&
               segment.range.Contains(random_bytes->second)) {
      area.path = "[stack]";
    }
    const bool is_code = area.inode != 0 && area.executable && !area.writable;
    area.may_hold_pointers = segment.stored_bytes != 0 && !is_code;
  }
}

absl::StatusOr<std::unique_ptr<TargetMemory>> CoreTarget::OpenMemory() {
  return std::make_unique<CoreMemory>(core_, areas_);
}

}  // namespace mlbpf
