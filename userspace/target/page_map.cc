#include "target/page_map.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>

namespace mlbpf {
namespace {

// PAGEMAP_SCAN of <linux/fs.h>, which the headers of Debian 12 lack.
struct ScannedRun {
  uint64_t start;
  uint64_t end;
  uint64_t categories;
};
struct ScanArguments {
  uint64_t size = sizeof(ScanArguments);
  uint64_t flags = 0;
  uint64_t start = 0;
  uint64_t end = 0;
  uint64_t walk_end = 0;
  uint64_t runs = 0;
  uint64_t run_count = 0;
  uint64_t max_pages = 0;
  uint64_t inverted = 0;
  uint64_t all_of = 0;
  uint64_t any_of = 0;
  uint64_t returned = 0;
};
constexpr auto kScanPageMap = _IOWR('f', 16, ScanArguments);
constexpr uint64_t kIsFilePage = 1 << 2;
constexpr uint64_t kIsPresent = 1 << 3;
constexpr uint64_t kIsSwapped = 1 << 4;
constexpr uint64_t kIsZeroPage = 1 << 5;

}  // namespace

uint64_t PageSize() {
  static const uint64_t size = sysconf(_SC_PAGESIZE);
  return size;
}

absl::Status ProcessEnded() { return absl::AbortedError("the process ended during the scan"); }

absl::StatusOr<PageMap> PageMap::Open(const ProcessDir& process) {
  const std::string path = process.Path("pagemap");
  ASSIGN_OR_RETURN(Fd file, OpenFile(path, O_RDONLY));
  PageMap map(std::move(file), path);
  map.can_skip_ = map.Scan({0, PageSize()}, 1).ok();
  return map;
}

absl::Status PageMap::Read(uint64_t address, absl::Span<PageEntry> entries) const {
  const ssize_t wanted = entries.size() * sizeof(PageEntry);
  const ssize_t size =
      pread(file_.get(), entries.data(), wanted, address / PageSize() * sizeof(PageEntry));
  if (size < 0) return ErrnoError("cannot read " + path_);
  return size == wanted ? absl::OkStatus() : ProcessEnded();
}

absl::StatusOr<PageEntry> PageMap::At(uint64_t address) const {
  PageEntry entry;
  RETURN_IF_ERROR(Read(address, {&entry, 1}));
  return entry;
}

absl::StatusOr<std::vector<AddressRange>> PageMap::Scan(AddressRange range,
                                                        size_t max_pages) const {
  std::vector<ScannedRun> runs(max_pages);
  ScanArguments arguments = {.start = range.start & -PageSize(),
                             .end = range.end,
                             .runs = reinterpret_cast<uintptr_t>(runs.data()),
                             .run_count = runs.size(),
                             .max_pages = max_pages,
                             .inverted = kIsFilePage | kIsZeroPage,
                             .all_of = kIsFilePage | kIsZeroPage,
                             .any_of = kIsPresent | kIsSwapped};
  const int count = ioctl(file_.get(), kScanPageMap, &arguments);
  if (count < 0) return ErrnoError("cannot search " + path_);
  // The kernel finds nothing in a process that has ended, and calls that a success.
  if (count == 0) RETURN_IF_ERROR(At(0).status());
  std::vector<AddressRange> found;
  for (int i = 0; i < count; ++i) found.push_back({runs[i].start, runs[i].end});
  return found;
}

absl::StatusOr<uint64_t> PageMap::FirstWritten(AddressRange range) const {
  ASSIGN_OR_RETURN(const std::vector<AddressRange> runs, Scan(range, 1));
  return runs.empty() ? range.end : std::max(range.start, runs.front().start);
}

absl::Status PageMap::ForEachWrittenRun(AddressRange range,
                                        absl::FunctionRef<uint64_t(AddressRange)> visit) const {
  while (range.start < range.end) {
    ASSIGN_OR_RETURN(const std::vector<AddressRange> runs, Scan(range, kWindowPages));
    if (runs.empty()) break;
    for (const AddressRange& run : runs) range.start = std::max(range.start, visit(run));
  }
  return absl::OkStatus();
}

}  // namespace mlbpf
