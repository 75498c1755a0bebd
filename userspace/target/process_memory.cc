#include "target/process_memory.h"

#include <unistd.h>

#include <algorithm>

namespace mlbpf {
namespace {

// Small enough to be still in the processor's cache when it is searched.
constexpr size_t kPieceBytes = 256 << 10;

}  // namespace

ProcessMemory::ProcessMemory(const ProcessDir& process, ScanMemory& scan, Fd memory,
                             PageMap page_map, std::vector<Area> areas)
    : scan_(scan),
      memory_(std::move(memory)),
      page_map_(std::move(page_map)),
      areas_(std::move(areas)),
      buffer_(kPieceBytes),
      shared_files_(process, scan.read_swap, scan.budget, unread_),
      files_for_words_(process, scan.read_swap, scan.budget, unread_words_) {}

absl::StatusOr<std::unique_ptr<ProcessMemory>> ProcessMemory::Open(const ProcessDir& process,
                                                                   ScanMemory& scan) {
  ASSIGN_OR_RETURN(Fd memory, OpenFile(process.Path("mem"), O_RDONLY));
  ASSIGN_OR_RETURN(PageMap page_map, PageMap::Open(process));
  ASSIGN_OR_RETURN(std::vector<Area> areas, ReadMemoryAreas(process, page_map));
  scan.budget.StartPass();
  if (!page_map.can_skip()) RETURN_IF_ERROR(scan.sparse.Update(page_map, areas, scan.budget));
  return std::unique_ptr<ProcessMemory>(
      new ProcessMemory(process, scan, std::move(memory), std::move(page_map), std::move(areas)));
}

std::vector<MemoryArea>::const_iterator ProcessMemory::FirstAreaAfter(uint64_t address) const {
  return std::ranges::upper_bound(areas_, address, {},
                                  [](const Area& each) { return each.range.end; });
}

std::optional<uint64_t> ProcessMemory::ReadWord(uint64_t address, int size) {
  uint64_t word = 0;
  if (!ReadBytes(address, absl::MakeSpan(reinterpret_cast<uint8_t*>(&word), size))) {
    return std::nullopt;
  }
  return word;
}

bool ProcessMemory::ReadBytes(uint64_t address, absl::Span<uint8_t> bytes) {
  const uint64_t page = address & -PageSize();
  if (address - page + bytes.size() > PageSize() || absent_pages_.contains(page)) return false;
  if (page != readable_page_) {
    const absl::StatusOr<PageEntry> entry = page_map_.At(page);
    if (!entry.ok() || !MayRead(*entry)) return false;
    if (!entry->present() && !entry->written()) return ReadAbsentBytes(address, bytes);
    readable_page_ = page;
  }
  return pread(memory_.get(), bytes.data(), bytes.size(), address) == std::ssize(bytes);
}

// A page of constants may be in memory although this process has not touched it since its fork.
bool ProcessMemory::ReadAbsentBytes(uint64_t address, absl::Span<uint8_t> bytes) {
  const Area* area = FindArea(areas_, address);
  if (area == nullptr) return false;
  std::ranges::fill(bytes, 0);
  if (area->inode == 0) return true;
  bool is_read = false;
  std::vector<uint8_t> buffer(PageSize());
  files_for_words_
      .ForEachPiece(*area, {address, address + bytes.size()}, absl::MakeSpan(buffer),
                    [&](uint64_t, absl::Span<const uint8_t> piece) {
                      std::ranges::copy(piece, bytes.begin());
                      is_read = true;
                    })
      .IgnoreError();
  if (!is_read) absent_pages_.insert(address & -PageSize());
  return is_read;
}

absl::Status ProcessMemory::ForEachPiece(AddressRange range, Visitor visit) {
  for (auto area = FirstAreaAfter(range.start);
       area != areas_.end() && area->range.start < range.end; ++area) {
    const AddressRange part = {std::max(range.start, area->range.start),
                               std::min(range.end, area->range.end)};
    if (!area->may_hold_pointers || part.start >= part.end) continue;
    RETURN_IF_ERROR(scan_.may_go_on());
    if (!area->shared) {
      RETURN_IF_ERROR(ReadPrivate(*area, part, visit));
      continue;
    }
    const absl::Status read =
        shared_files_.ForEachPiece(*area, part, absl::MakeSpan(buffer_), visit);
    if (absl::IsUnauthenticated(read)) {
      RETURN_IF_ERROR(ReadMappedPages(*area, part, visit));
    } else {
      RETURN_IF_ERROR(absl::IsNotFound(read) ? CheckAlive() : read);
    }
  }
  return absl::OkStatus();
}

// Without root, shared memory can be read only where the process has it in its page tables.
absl::Status ProcessMemory::ReadMappedPages(const Area& area, AddressRange range, Visitor visit) {
  constexpr uint64_t kMostBytes = uint64_t{256} << 30;
  const uint64_t end = std::min(range.end, range.start + kMostBytes);
  uint64_t unread = range.size();
  for (uint64_t address = range.start, next = 0; address < end; address = next) {
    next = std::min(end, (address & -PageSize()) + PageSize());
    if (!window_.Contains(address)) RETURN_IF_ERROR(LoadWindow(area, address));
    if (!entries_[(address - window_.start) / PageSize()].present()) continue;
    const ssize_t size = pread(memory_.get(), buffer_.data(), next - address, address);
    if (size <= 0) continue;
    visit(address, {buffer_.data(), static_cast<size_t>(size)});
    unread -= size;
  }
  if (IsSharedMemory(area)) unread_.forbidden_bytes += unread;
  return absl::OkStatus();
}

absl::Status ProcessMemory::LoadWindow(const Area& area, uint64_t address) {
  const uint64_t start = address & -PageSize();
  uint64_t end = start + PageMap::kWindowPages * PageSize();
  // Past the last area the page map may end.
  auto last = FirstAreaAfter(area.range.start);
  while (last + 1 != areas_.end() && (last + 1)->range.start < end) ++last;
  end = std::min(end, last->range.end);
  entries_.resize((end - start) / PageSize());
  window_ = {};
  RETURN_IF_ERROR(page_map_.Read(start, absl::MakeSpan(entries_)));
  window_ = {start, end};
  return absl::OkStatus();
}

absl::Status ProcessMemory::ReadPrivate(const Area& area, AddressRange range, Visitor visit) {
  const uint64_t page = PageSize();
  while (range.start < range.end) {
    if (!window_.Contains(range.start)) {
      if (!page_map_.can_skip()) {
        range.start = scan_.sparse.Skip(area, range.start);
      } else if (range.size() > PageMap::kWindowPages * page) {
        ASSIGN_OR_RETURN(range.start, page_map_.FirstWritten(range));
      }
      if (range.start >= range.end) break;
      RETURN_IF_ERROR(LoadWindow(area, range.start));
    }
    const uint64_t end = std::min(range.end, window_.end);
    uint64_t run_start = range.start;
    for (uint64_t address = range.start & -page; address < end; address += page) {
      const PageEntry entry = entries_[(address - window_.start) / page];
      if (entry.written() && MayRead(entry)) continue;
      if (entry.written()) unread_.swapped_bytes += page;
      if (run_start < address) RETURN_IF_ERROR(ReadWritten(area, {run_start, address}, visit));
      run_start = address + page;
    }
    RETURN_IF_ERROR(ReadWritten(area, {run_start, end}, visit));
    range.start = end;
  }
  return absl::OkStatus();
}

absl::Status ProcessMemory::ReadWritten(const Area& area, AddressRange range, Visitor visit) {
  // A page may be unmapped under the read, and even be mapped again before the check.
  constexpr int kTries = 16;
  int failures = 0;
  for (uint64_t address = range.start; address < range.end;) {
    RETURN_IF_ERROR(scan_.may_go_on());
    const uint64_t end = std::min(range.end, (address & -PageSize()) + buffer_.size());
    const ssize_t size = pread(memory_.get(), buffer_.data(), end - address, address);
    if (size == 0) return ProcessEnded();
    if (size > 0) {
      visit(address, {buffer_.data(), static_cast<size_t>(size)});
      address += size;
      failures = 0;
      continue;
    }
    const int error = errno;
    ASSIGN_OR_RETURN(const PageEntry entry, page_map_.At(address));
    if (!entry.written()) {
      address = (address & -PageSize()) + PageSize();
    } else if (++failures == kTries) {
      return UnreadableMemory(area, address, error);
    }
  }
  return absl::OkStatus();
}

}  // namespace mlbpf
