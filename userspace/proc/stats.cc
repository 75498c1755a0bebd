#include "proc/stats.h"

#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include <algorithm>
#include <cinttypes>
#include <cstdio>
#include <filesystem>
#include <map>
#include <optional>
#include <set>

#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "proc/counters.h"
#include "proc/segments.h"

namespace mlbpf {
namespace {

using FileId = std::pair<dev_t, ino_t>;

std::set<dev_t> TmpfsDevices(const ProcessDir& process) {
  std::set<dev_t> devices;
  const std::string mounts = process.Read("mountinfo").value_or("");
  for (absl::string_view line : absl::StrSplit(mounts, '\n')) {
    unsigned major = 0;
    unsigned minor = 0;
    if (absl::StrContains(line, " - tmpfs ") &&
        std::sscanf(std::string(line).c_str(), "%*d %*d %u:%u", &major, &minor) == 2) {
      devices.insert(makedev(major, minor));
    }
  }
  return devices;
}

// The sizes of the open files that live in memory. Their pages are in nobody's RSS until mapped.
std::map<FileId, int64_t> OpenMemoryFiles(const ProcessDir& process, const std::vector<int>& fds) {
  std::map<FileId, int64_t> files;
  std::optional<std::set<dev_t>> tmpfs;
  for (const int fd : fds) {
    const std::string entry = absl::StrCat("fd/", fd);
    // Asking for cached attributes keeps a dead network file system from holding us.
    struct statx file;
    if (statx(AT_FDCWD, process.Path(entry).c_str(), AT_STATX_DONT_SYNC,
              STATX_TYPE | STATX_INO | STATX_BLOCKS, &file) != 0 ||
        !S_ISREG(file.stx_mode) || file.stx_dev_major != 0 || file.stx_blocks == 0) {
      continue;
    }
    if (!tmpfs) tmpfs = TmpfsDevices(process);
    const dev_t device = makedev(file.stx_dev_major, file.stx_dev_minor);
    if (tmpfs->contains(device) || process.ReadLink(entry).value_or("").starts_with("/memfd:")) {
      files[{device, file.stx_ino}] = file.stx_blocks * 512;
    }
  }
  return files;
}

void AddSegment(const Segment& segment, ProcessStats& stats) {
  const int64_t size = segment.mapping.range.size();
  const int64_t used = segment.mapping.shared ? 0 : segment.anon_bytes + segment.swap_bytes;
  stats.pss_bytes += segment.pss_bytes;
  stats.private_bytes += segment.private_bytes;
  switch (segment.kind) {
    case SegmentKind::kHeap:
      stats.heap_bytes += size;
      stats.heap_used_bytes += used;
      break;
    case SegmentKind::kStack:
      stats.stack_bytes += size;
      stats.stack_used_bytes += used;
      ++stats.stacks;
      break;
    case SegmentKind::kPlaced:
      stats.placed_used_bytes += used;
      [[fallthrough]];
    case SegmentKind::kMapping:
      stats.mapping_bytes += size;
      ++stats.mappings;
      [[fallthrough]];
    case SegmentKind::kInaccessible:
      stats.mapping_used_bytes += used;
  }
}

// Empty for "max" and for a file that is not there.
std::optional<int64_t> ReadNumber(const std::string& path) {
  int64_t number = 0;
  if (!absl::SimpleAtoi(ReadFile(path).value_or(""), &number)) return std::nullopt;
  return std::clamp<int64_t>(number, 0, kLargestFigure);
}

struct CgroupVersion {
  const char* mount;
  const char* usage;
  const char* limit;
  const char* prefix;  // Of the counters that include the cgroups below.
  const char* anon;
  const char* file;
};
constexpr CgroupVersion kCgroup1 = {
    "/memory", "/memory.usage_in_bytes", "/memory.limit_in_bytes", "total_", "rss", "cache"};
constexpr CgroupVersion kCgroup2 = {"", "/memory.current", "/memory.max", "", "anon", "file"};
// Version 1 writes "no limit" as the largest multiple of the page size.
constexpr int64_t kNoLimit = kLargestFigure;

void ApplyLimit(const std::string& folder, const CgroupVersion& version, CgroupStats& stats) {
  const int64_t limit = ReadNumber(folder + version.limit).value_or(kNoLimit);
  if (limit >= kNoLimit) return;
  Counters stat = ReadCounters(folder + "/memory.stat").value_or(Counters());
  const std::string prefix = version.prefix;
  const int64_t held = ReadNumber(folder + version.usage).value_or(0) -
                       stat[prefix + "active_file"] - stat[prefix + "inactive_file"] -
                       stat["slab_reclaimable"];
  const int64_t available = std::clamp<int64_t>(limit - held, 0, limit);
  if (stats.limit_bytes == 0 || available < stats.available_bytes) {
    stats.limit_bytes = limit;
    stats.available_bytes = available;
  }
}

std::vector<SlabCache> ParseSlabs(const std::string& text) {
  std::vector<SlabCache> slabs;
  for (absl::string_view line : absl::StrSplit(text, '\n')) {
    char name[128];
    int64_t objects = 0;
    int64_t pages_each = 0;
    int64_t count = 0;
    if (std::sscanf(std::string(line).c_str(),
                    "%127s %" SCNd64 " %*d %*d %*d %4" SCNd64
                    " : tunables %*d %*d %*d : slabdata %*d %9" SCNd64,
                    name, &objects, &pages_each, &count) == 4 &&
        count > 0) {
      slabs.push_back({name, objects, count * pages_each * getpagesize()});
    }
  }
  std::ranges::stable_sort(slabs, std::greater(), &SlabCache::bytes);
  return slabs;
}

}  // namespace

absl::StatusOr<ProcessStats> ReadProcessStats(const ProcessDir& process) {
  ASSIGN_OR_RETURN(const std::vector<Segment> segments, ReadSegments(process));
  ASSIGN_OR_RETURN(const std::vector<int> fds, process.List("fd"));
  const std::map<FileId, int64_t> memory_files = OpenMemoryFiles(process, fds);
  // Last, so that a process that ended meanwhile gives an error and not half its stats.
  ASSIGN_OR_RETURN(Counters status, ReadCounters(process.Path("status")));
  if (segments.empty() || !status.contains("VmSize")) {
    return absl::NotFoundError(
        absl::StrCat("process ", process.id(), " has ended or is a kernel thread"));
  }

  ProcessStats stats = {.vm_bytes = status["VmSize"],
                        .threads = status["Threads"],
                        .fds = std::ssize(fds),
                        .swap_bytes = status["VmSwap"],
                        .peak_vm_bytes = status["VmPeak"]};
  int64_t mapped_without_fd = status["RssShmem"];
  for (const Segment& segment : segments) {
    AddSegment(segment, stats);
    // The sums in the status file lag by up to a few hundred KiB for each processor.
    stats.rss_bytes += segment.rss_bytes;
    stats.anon_bytes += segment.anon_bytes;
    if (memory_files.contains({segment.mapping.device, segment.mapping.inode})) {
      mapped_without_fd -= segment.rss_bytes - segment.anon_bytes;
    }
  }
  stats.shared_bytes = std::max<int64_t>(mapped_without_fd, 0);
  for (const auto& [id, bytes] : memory_files) stats.shared_bytes += bytes;

  stats.peak_rss_bytes = std::max(status["VmHWM"], stats.rss_bytes);
  stats.peak_pss_bytes = stats.pss_bytes;
  stats.peak_private_bytes = stats.private_bytes;
  stats.peak_anon_bytes = stats.anon_bytes;
  stats.peak_swap_bytes = stats.swap_bytes;
  return stats;
}

absl::StatusOr<std::string> ReadCgroupPath(const ProcessDir& process) {
  ASSIGN_OR_RETURN(const std::string text, process.Read("cgroup"));
  std::optional<std::string> unified;
  for (absl::string_view line : absl::StrSplit(text, '\n')) {
    const std::vector<std::string> fields = absl::StrSplit(line, absl::MaxSplits(':', 2));
    if (fields.size() < 3) continue;
    if (absl::StrContains("," + fields[1] + ",", ",memory,")) return fields[2];
    if (fields[1].empty()) unified = fields[2];
  }
  if (unified) return *unified;
  return absl::NotFoundError(process.Path("cgroup") + " names no memory cgroup");
}

absl::StatusOr<CgroupStats> ReadCgroupStats(const std::string& path, const std::string& root) {
  const bool old = access((root + kCgroup1.mount + kCgroup1.usage).c_str(), F_OK) == 0;
  const CgroupVersion& version = old ? kCgroup1 : kCgroup2;
  const std::string mount = root + version.mount;
  // In version 2, a cgroup without the memory controller is charged to an ancestor that has it.
  std::filesystem::path charged = path;
  while (charged.has_relative_path() && access((mount + charged.native()).c_str(), F_OK) == 0 &&
         access((mount + charged.native() + "/memory.stat").c_str(), F_OK) != 0) {
    charged = charged.parent_path();
  }
  const std::string folder = mount + charged.native();
  const std::string prefix = version.prefix;
  ASSIGN_OR_RETURN(Counters stat, ReadCounters(folder + "/memory.stat"));
  CgroupStats stats = {
      .usage_bytes = ReadNumber(folder + version.usage).value_or(0),
      .anon_bytes = stat[prefix + version.anon],
      .file_bytes = stat[prefix + version.file],
      .shmem_bytes = stat[prefix + "shmem"],
      .kernel_bytes = ReadNumber(folder + "/memory.kmem.usage_in_bytes").value_or(stat["kernel"]),
      .slab_reclaimable_bytes = stat["slab_reclaimable"],
      .slab_unreclaimable_bytes = stat["slab_unreclaimable"],
      .kernel_stack_bytes = stat["kernel_stack"],
      .page_table_bytes = stat["pagetables"],
      .socket_bytes = stat["sock"]};
  for (std::filesystem::path above = charged;; above = above.parent_path()) {
    ApplyLimit(mount + above.native(), version, stats);
    if (!above.has_relative_path()) return stats;
  }
}

absl::StatusOr<Machine> ReadMachine(const std::string& root) {
  ASSIGN_OR_RETURN(Counters memory, ReadCounters(root + "/meminfo"));
  return Machine{.stats = {.total_bytes = memory["MemTotal"],
                           .free_bytes = memory["MemFree"],
                           .available_bytes = memory["MemAvailable"],
                           .cached_bytes = memory["Cached"],
                           .anon_bytes = memory["AnonPages"],
                           .shmem_bytes = memory["Shmem"],
                           .swap_total_bytes = memory["SwapTotal"],
                           .swap_free_bytes = memory["SwapFree"],
                           .slab_reclaimable_bytes = memory["SReclaimable"],
                           .slab_unreclaimable_bytes = memory["SUnreclaim"],
                           .kernel_stack_bytes = memory["KernelStack"],
                           .page_table_bytes = memory["PageTables"],
                           .vmalloc_bytes = memory["VmallocUsed"],
                           .committed_bytes = memory["Committed_AS"]},
                 .slabs = ParseSlabs(ReadFile(root + "/slabinfo").value_or(""))};
}

}  // namespace mlbpf
