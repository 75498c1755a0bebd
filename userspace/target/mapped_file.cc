#include "target/mapped_file.h"

#include <linux/magic.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <algorithm>
#include <cinttypes>
#include <cstdio>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_split.h"
#include "base/clock.h"

namespace mlbpf {
namespace {

// How much of a file is mapped at once. Shared memory is cheaper to skip through than to ask about.
constexpr uint64_t kFileWindow = 16 << 20;
constexpr uint64_t kSharedMemoryWindow = 256 << 10;
// Each pass may ask about this much that is not in memory before its time is counted.
constexpr uint64_t kCheapToAsk = uint64_t{4} << 30;

// cachestat, of Linux 6.5. Its distance from this older call is the same on every processor.
constexpr long kCacheStatCall = SYS_openat2 + 14;

// The pages of a range that are in memory. Empty if the kernel does not tell.
std::optional<uint64_t> CountCached(int file, uint64_t offset, uint64_t size) {
  const uint64_t range[] = {offset, size};
  uint64_t counts[5] = {};
  if (syscall(kCacheStatCall, file, range, counts, 0) != 0) return std::nullopt;
  return counts[0];
}

bool BypassesPageCache(int file, uint32_t system_type) {
  struct statx status {};
  return system_type == HUGETLBFS_MAGIC || system_type == SECRETMEM_MAGIC ||
         system_type == SYSFS_MAGIC || system_type == DEBUGFS_MAGIC ||
         (statx(file, "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC, 0, &status) == 0 &&
          (status.stx_attributes & STATX_ATTR_DAX) != 0);
}

}  // namespace

absl::Status UnreadableMemory(const Mapping& mapping, uint64_t address, int error) {
  const absl::Status status =
      ErrnoError(absl::StrFormat("cannot read memory at %#x%s%s", address,
                                 mapping.path.empty() ? "" : " in ", mapping.path),
                 error);
  // ENXIO and ENODEV have the code of ENOENT, which is kept for a mapping that is gone.
  return error == ENOENT ? status : absl::UnavailableError(status.message());
}

void MappedFileReader::ReadLocks() {
  if (std::exchange(has_read_locks_, true)) return;
  const std::string locks = ReadFile("/proc/locks").value_or("");
  for (absl::string_view piece : absl::StrSplit(locks, '\n')) {
    const std::string line(piece);
    uint64_t inode = 0;
    pid_t holder = 0;
    unsigned major = 0;
    unsigned minor = 0;
    if (std::sscanf(line.c_str(), "%*d: LEASE %*s WRITE %*d %*x:%*x:%" SCNu64, &inode) == 1) {
      leased_.insert(inode);
    } else if (std::sscanf(line.c_str(), "%*d: POSIX %*s %*s %d %x:%x:%" SCNu64, &holder, &major,
                           &minor, &inode) == 4 &&
               holder == getpid()) {
      locked_by_us_.emplace(inode, makedev(major, minor));
    }
  }
}

absl::Status MappedFileReader::Open(const Mapping& mapping) {
  // The segments of System V have their ids for inodes, which other shared memory may have too.
  if (identity_ == std::pair(mapping.device, mapping.inode) && !mapping.path.starts_with("/SYSV")) {
    return absl::OkStatus();
  }
  identity_.reset();
  kind_ = Kind::kIgnored;
  const auto failure = [&](int error) {
    return UnreadableMemory(mapping, mapping.range.start, error);
  };
  const std::string link =
      process_.Path(absl::StrFormat("map_files/%x-%x", mapping.range.start, mapping.range.end));
  // Opening a device can have effects, so see first what it is.
  const Fd handle(open(link.c_str(), O_PATH | O_CLOEXEC));
  if (!handle.valid() && errno == EPERM) return absl::UnauthenticatedError(link + " needs root");
  struct stat status {};
  if (!handle.valid() || fstat(handle.get(), &status) != 0) return failure(errno);
  if (!S_ISREG(status.st_mode)) return absl::OkStatus();
  if (status.st_nlink != 0) {
    ReadLocks();
    // Opening a file breaks a write lease on it, and the kernel tells the holder so with SIGIO.
    if (leased_.contains(status.st_ino)) return failure(EWOULDBLOCK);
    // This is our own history, which the target reads. Closing it would drop SQLite's locks.
    // On overlayfs the two lists disagree about the device, so the name of the index counts too.
    const auto ours = locked_by_us_.find(status.st_ino);
    if (ours != locked_by_us_.end() &&
        (ours->second == mapping.device || mapping.path.ends_with("-shm"))) {
      return absl::OkStatus();
    }
  }
  // O_NOATIME needs the same right as mincore, which without it says that all is in memory.
  file_.Reset(open(PathOfFd(handle.get()).c_str(), O_RDONLY | O_NONBLOCK | O_NOATIME | O_CLOEXEC));
  struct statfs system {};
  if (!file_.valid() || fstatfs(file_.get(), &system) != 0) return failure(errno);
  const auto type = static_cast<uint32_t>(system.f_type);
  kind_ = type == TMPFS_MAGIC ? Kind::kSharedMemory : Kind::kOnDisk;
  if (BypassesPageCache(file_.get(), type)) kind_ = Kind::kInMemory;
  // A file system that is stacked on another, as overlayfs is, always counts no pages.
  counts_its_cache_ = type == EXT4_SUPER_MAGIC || type == XFS_SUPER_MAGIC ||
                      type == BTRFS_SUPER_MAGIC || type == NFS_SUPER_MAGIC;
  file_size_ = status.st_size;
  if (!mapping.path.starts_with("/SYSV")) identity_ = {mapping.device, mapping.inode};
  return absl::OkStatus();
}

absl::Status MappedFileReader::ForEachPiece(const Mapping& mapping, AddressRange range,
                                            absl::Span<uint8_t> buffer,
                                            MemoryReader::Visitor visit) {
  RETURN_IF_ERROR(Open(mapping));
  if (kind_ == Kind::kIgnored) return absl::OkStatus();
  const Job job = {mapping, mapping.range.start - mapping.offset, buffer, visit};
  const AddressRange offsets = {range.start - job.bias, std::min(range.end - job.bias, file_size_)};
  const bool all_is_wanted =
      kind_ == Kind::kInMemory || (kind_ == Kind::kSharedMemory && read_swap_);
  return all_is_wanted ? ReadData(job, offsets) : ReadResident(job, offsets);
}

// range.end or more if the rest is a hole.
uint64_t MappedFileReader::NextData(AddressRange range) const {
  const off_t data = lseek(file_.get(), range.start, SEEK_DATA);
  if (data >= 0) return data;
  return errno == ENXIO ? range.end : range.start;
}

// Leaves out ever longer stretches that have no page in memory.
uint64_t MappedFileReader::NextCached(AddressRange range) const {
  for (uint64_t step = kFileWindow; range.start < range.end && range.size() > kFileWindow;) {
    const std::optional<uint64_t> cached =
        counts_its_cache_ ? CountCached(file_.get(), range.start, step) : std::nullopt;
    // Seeking may read the file's list of extents from the disk, so only a huge file is worth it.
    if (!cached) return range.size() > kCheapToAsk ? NextData(range) : range.start;
    if (*cached == 0) {
      range.start += step;
      step *= 2;
    } else if (step == kFileWindow) {
      break;
    } else {
      step = kFileWindow;
    }
  }
  return range.start;
}

absl::Status MappedFileReader::ReadData(const Job& job, AddressRange range) {
  while (range.start < range.end && (range.start = NextData(range)) < range.end) {
    const uint64_t end = std::min(range.end, (range.start & -PageSize()) + job.buffer.size());
    RETURN_IF_ERROR(Copy(job, {range.start, end}, nullptr));
    range.start = end;
  }
  return absl::OkStatus();
}

absl::Status MappedFileReader::ReadResident(const Job& job, AddressRange range) {
  const bool on_disk = kind_ == Kind::kOnDisk;
  while (range.start < range.end) {
    const absl::Duration start = Uptime();
    range.start = on_disk ? NextCached(range) : NextData(range);
    if (range.start >= range.end) break;
    if (empty_bytes_ > kCheapToAsk && range.size() > kFileWindow &&
        budget_.left() <= absl::ZeroDuration()) {
      unread_.unsearched_bytes += range.size();
      break;
    }
    const uint64_t end = std::min(
        range.end, (range.start & -PageSize()) + (on_disk ? kFileWindow : kSharedMemoryWindow));
    ASSIGN_OR_RETURN(const bool had_pages, ReadWindow(job, {range.start, end}));
    if (on_disk && !had_pages && (empty_bytes_ += end - range.start) > kCheapToAsk) {
      budget_.Spend(Uptime() - start);
    }
    range.start = end;
  }
  return absl::OkStatus();
}

// Whether any page was in memory.
absl::StatusOr<bool> MappedFileReader::ReadWindow(const Job& job, AddressRange range) {
  const uint64_t page = PageSize();
  const uint64_t base = range.start & -page;
  const size_t size = range.end - base;
  void* const window = mmap(nullptr, size, PROT_READ, MAP_SHARED, file_.get(), base);
  if (window == MAP_FAILED) return UnreadableMemory(job.mapping, range.start + job.bias, errno);
  const absl::Cleanup unmap = [&] { munmap(window, size); };
  std::vector<unsigned char> resident((size + page - 1) / page);
  if (madvise(window, size, MADV_RANDOM) != 0 || mincore(window, size, resident.data()) != 0) {
    return UnreadableMemory(job.mapping, range.start + job.bias, errno);
  }
  bool had_pages = false;
  for (auto first = resident.begin(), last = first; first != resident.end(); first = last) {
    const bool in_memory = *first != 0;
    last = std::find(first, resident.end(), !in_memory);
    const AddressRange run = {std::max(range.start, base + (first - resident.begin()) * page),
                              std::min(range.end, base + (last - resident.begin()) * page)};
    uint8_t* const mapped = static_cast<uint8_t*>(window) + (run.start - base);
    if (in_memory) {
      RETURN_IF_ERROR(Copy(job, run, kind_ == Kind::kOnDisk ? mapped : nullptr));
    } else if (kind_ == Kind::kSharedMemory) {
      CountSwapped({run.start & -page, run.end}, mapped - run.start % page);
    }
    had_pages |= in_memory;
  }
  return had_pages;
}

void MappedFileReader::CountSwapped(AddressRange range, uint8_t* mapped) {
  for (uint64_t offset = range.start;
       offset < range.end && (offset = NextData({offset, range.end})) < range.end;
       offset += PageSize()) {
    // It may be a hole that has just been filled.
    unsigned char resident = 0;
    mincore(mapped + (offset - range.start), 1, &resident);
    if (resident == 0) unread_.swapped_bytes += PageSize();
  }
}

// A file on a disk is read through our mapping of it, because only there can readahead be turned
// off altogether. Through /proc, a file that was cut short meanwhile gives an error and no SIGBUS.
absl::Status MappedFileReader::Copy(const Job& job, AddressRange range, const uint8_t* mapped) {
  if (mapped != nullptr && !own_memory_.valid()) {
    ASSIGN_OR_RETURN(own_memory_, OpenFile("/proc/self/mem", O_RDONLY));
  }
  const int source = mapped != nullptr ? own_memory_.get() : file_.get();
  const uint64_t shift = mapped != nullptr ? reinterpret_cast<uintptr_t>(mapped) - range.start : 0;
  for (uint64_t offset = range.start; offset < range.end;) {
    const uint64_t end = std::min(range.end, (offset & -PageSize()) + job.buffer.size());
    const ssize_t size = pread(source, job.buffer.data(), end - offset, offset + shift);
    if (size <= 0) {
      const int error = errno;
      if (size == 0 || lseek(file_.get(), 0, SEEK_END) <= static_cast<off_t>(offset)) break;
      return UnreadableMemory(job.mapping, offset + job.bias, error);
    }
    job.visit(offset + job.bias, job.buffer.first(size));
    offset += size;
  }
  return absl::OkStatus();
}

}  // namespace mlbpf
