#include "proc/process_memory.h"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cinttypes>
#include <cstdio>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_split.h"

namespace mlbpf {
namespace {

const uint64_t kPage = sysconf(_SC_PAGESIZE);
// Small enough to be still in the processor's cache when it is searched.
constexpr size_t kPieceBytes = 256 << 10;

absl::Status Ended() { return absl::AbortedError("the process ended during the scan"); }

absl::Status Unreadable(const Mapping& mapping, uint64_t address, int error) {
  return ErrnoError(absl::StrFormat("cannot read memory at %#x%s%s", address,
                                    mapping.path.empty() ? "" : " in ", mapping.path),
                    error);
}

// Whether a page of a private mapping holds anything but zeros or its file's bytes.
bool IsWritten(uint64_t page_map_entry) {
  constexpr uint64_t kPresent = uint64_t{1} << 63;
  constexpr uint64_t kSwapped = uint64_t{1} << 62;
  constexpr uint64_t kFromFile = uint64_t{1} << 61;
  constexpr uint64_t kGuard = uint64_t{1} << 58;
  return (page_map_entry & (kPresent | kSwapped)) && !(page_map_entry & (kFromFile | kGuard));
}

bool CountsWrittenPages(absl::string_view smaps_line) {
  constexpr absl::string_view kFields[] = {
      "Anonymous:", "Swap:", "Private_Hugetlb:", "Shared_Hugetlb:"};
  return std::ranges::any_of(
      kFields, [&](absl::string_view field) { return absl::StartsWith(smaps_line, field); });
}

// Shared memory has no file that anyone else wrote, so it counts even while it is read-only.
bool SharedMayHoldPointers(const Mapping& mapping) {
  const std::string& path = mapping.path;
  if (path.starts_with("anon_inode:") || path == "/[aio]") return false;
  return mapping.writable || path == "/dev/zero" || path == "/secretmem" ||
         path.starts_with("/memfd:") || path.starts_with("/SYSV") ||
         path.starts_with("[anon_shmem:");
}

// smaps spares a walk through the page map of every reserved terabyte.
absl::StatusOr<std::vector<ProcessMemory::Area>> ReadAreas(const ProcessDir& process) {
  ASSIGN_OR_RETURN(const std::string text, process.Read("smaps"));
  std::vector<ProcessMemory::Area> areas;
  for (absl::string_view line : absl::StrSplit(text, '\n', absl::SkipEmpty())) {
    if (!absl::ascii_isupper(line[0])) {
      std::optional<Mapping> mapping = ParseMapping(line);
      if (!mapping) return absl::DataLossError("unexpected line in " + process.Path("smaps"));
      // A mapping that changes while the file is read can be listed again.
      while (!areas.empty() && areas.back().range.start >= mapping->range.start) areas.pop_back();
      if (!areas.empty()) {
        areas.back().range.end = std::min(areas.back().range.end, mapping->range.start);
      }
      areas.push_back({*mapping, mapping->shared && SharedMayHoldPointers(*mapping)});
    } else if (!areas.empty() && CountsWrittenPages(line) && !absl::EndsWith(line, " 0 kB")) {
      ProcessMemory::Area& area = areas.back();
      // The only written pages of a file's code are those that carry probes.
      const bool is_code = area.inode != 0 && area.executable && !area.writable;
      if (!area.shared && !is_code) area.may_hold_pointers = true;
    }
  }
  if (areas.empty()) return Ended();
  return areas;
}

}  // namespace

ProcessMemory::ProcessMemory(ProcessDir process, Fd memory, Fd page_map, std::vector<Area> areas)
    : process_(std::move(process)),
      memory_(std::move(memory)),
      page_map_(std::move(page_map)),
      areas_(std::move(areas)),
      buffer_(kPieceBytes) {}

absl::StatusOr<std::unique_ptr<ProcessMemory>> ProcessMemory::Open(const ProcessDir& process) {
  ASSIGN_OR_RETURN(Fd memory, OpenFile(process.Path("mem"), O_RDONLY));
  ASSIGN_OR_RETURN(Fd page_map, OpenFile(process.Path("pagemap"), O_RDONLY));
  ASSIGN_OR_RETURN(std::vector<Area> areas, ReadAreas(process));
  return std::unique_ptr<ProcessMemory>(
      new ProcessMemory(process, std::move(memory), std::move(page_map), std::move(areas)));
}

absl::Status ProcessMemory::CheckAlive() const {
  uint64_t entry = 0;
  return ReadPageMap(0, {&entry, 1});
}

absl::Status ProcessMemory::ReadPageMap(uint64_t address, absl::Span<uint64_t> entries) const {
  const ssize_t wanted = entries.size() * sizeof(uint64_t);
  const ssize_t size =
      pread(page_map_.get(), entries.data(), wanted, address / kPage * sizeof(uint64_t));
  if (size < 0) return ErrnoError("cannot read " + process_.Path("pagemap"));
  return size == wanted ? absl::OkStatus() : Ended();
}

std::optional<uint64_t> ProcessMemory::ReadWord(uint64_t address, int size) {
  uint64_t word = 0;
  if (pread(memory_.get(), &word, size, address) != size) return std::nullopt;
  return word;
}

absl::Status ProcessMemory::ForEachPiece(AddressRange range, Visitor visit) {
  auto area = std::ranges::upper_bound(areas_, range.start, {},
                                       [](const Area& each) { return each.range.end; });
  for (; area != areas_.end() && area->range.start < range.end; ++area) {
    const AddressRange part = {std::max(range.start, area->range.start),
                               std::min(range.end, area->range.end)};
    if (!area->may_hold_pointers || part.start >= part.end) continue;
    RETURN_IF_ERROR(area->shared ? ReadShared(*area, part, visit)
                                 : ReadPrivate(*area, part, visit));
  }
  return absl::OkStatus();
}

absl::Status ProcessMemory::ReadPrivate(const Area& area, AddressRange range, Visitor visit) {
  std::array<uint64_t, 2048> storage;
  for (uint64_t base = range.start & -kPage; base < range.end; base += storage.size() * kPage) {
    const absl::Span<uint64_t> entries =
        absl::MakeSpan(storage).subspan(0, (range.end - base + kPage - 1) / kPage);
    RETURN_IF_ERROR(ReadPageMap(base, entries));
    for (auto last = entries.begin(); last != entries.end();) {
      const auto first = std::find_if(last, entries.end(), IsWritten);
      last = std::find_if_not(first, entries.end(), IsWritten);
      const AddressRange run = {std::max(range.start, base + (first - entries.begin()) * kPage),
                                std::min(range.end, base + (last - entries.begin()) * kPage)};
      RETURN_IF_ERROR(ReadWritten(area, run, visit));
    }
  }
  return absl::OkStatus();
}

absl::Status ProcessMemory::ReadWritten(const Area& area, AddressRange range, Visitor visit) {
  // A page may be unmapped under the read, and even be mapped again before the check.
  constexpr int kTries = 16;
  int failures = 0;
  for (uint64_t address = range.start; address < range.end;) {
    const uint64_t end = std::min(range.end, (address & -kPage) + buffer_.size());
    const ssize_t size = pread(memory_.get(), buffer_.data(), end - address, address);
    if (size == 0) return Ended();
    if (size > 0) {
      visit(address, {buffer_.data(), static_cast<size_t>(size)});
      address += size;
      failures = 0;
      continue;
    }
    const int error = errno;
    uint64_t entry = 0;
    RETURN_IF_ERROR(ReadPageMap(address, {&entry, 1}));
    if (!IsWritten(entry)) {
      address = (address & -kPage) + kPage;
    } else if (++failures == kTries) {
      return Unreadable(area, address, error);
    }
  }
  return absl::OkStatus();
}

// By its inode alone, since the list and stat may disagree about the device.
bool ProcessMemory::IsLeased(uint64_t inode) {
  if (!leased_inodes_) {
    leased_inodes_.emplace();
    const std::string locks = ReadFile("/proc/locks").value_or("");
    for (absl::string_view line : absl::StrSplit(locks, '\n')) {
      uint64_t leased = 0;
      if (std::sscanf(std::string(line).c_str(), "%*d: LEASE %*s WRITE %*d %*x:%*x:%" SCNu64,
                      &leased) == 1) {
        leased_inodes_->insert(leased);
      }
    }
  }
  return leased_inodes_->contains(inode);
}

// Through the file behind the mapping: the page map does not show pages that are swapped out or
// that only another process has touched, and reading a hole through the mapping would fill it.
absl::Status ProcessMemory::ReadShared(const Area& area, AddressRange range, Visitor visit) {
  const std::string link =
      process_.Path(absl::StrFormat("map_files/%x-%x", area.range.start, area.range.end));
  // Opening a device can have effects, so see first what it is.
  const Fd handle(open(link.c_str(), O_PATH | O_CLOEXEC));
  struct stat status {};
  if (!handle.valid() || fstat(handle.get(), &status) != 0) {
    return errno == ENOENT ? CheckAlive() : Unreadable(area, range.start, errno);
  }
  if (!S_ISREG(status.st_mode)) return absl::OkStatus();
  // Opening a file breaks a write lease on it, and the kernel tells the holder so with SIGIO.
  if (status.st_nlink != 0 && IsLeased(status.st_ino)) {
    return Unreadable(area, range.start, EWOULDBLOCK);
  }
  const Fd file(open(PathOfFd(handle.get()).c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC));
  if (!file.valid()) return Unreadable(area, range.start, errno);

  const uint64_t bias = area.range.start - area.offset;
  for (uint64_t address = range.start; address < range.end;) {
    const off_t data = lseek(file.get(), address - bias, SEEK_DATA);
    if (data < 0) return errno == ENXIO ? absl::OkStatus() : Unreadable(area, address, errno);
    address = data + bias;
    if (address >= range.end) break;
    const uint64_t end = std::min(range.end, (address & -kPage) + buffer_.size());
    const ssize_t size = pread(file.get(), buffer_.data(), end - address, data);
    if (size < 0) return Unreadable(area, address, errno);
    if (size == 0) break;
    visit(address, {buffer_.data(), static_cast<size_t>(size)});
    address += size;
  }
  return absl::OkStatus();
}

}  // namespace mlbpf
