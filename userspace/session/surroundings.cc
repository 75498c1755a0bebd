#include "session/surroundings.h"

#include <unistd.h>

#include <map>

#include "analysis/layout.h"
#include "proc/figures.h"
#include "proc/segments.h"

namespace mlbpf {

void AddSurroundings(Snapshot& snapshot) {
  std::map<std::string, absl::StatusOr<CgroupFigures>> cgroups;
  for (Process& process : snapshot.processes) {
    // The pid of a process that has ended may be another's by now.
    if (process.ended) continue;
    const absl::StatusOr<std::string> path = ReadCgroupPath(ProcessDir(process.key.pid));
    if (!path.ok()) continue;
    const auto [cgroup, first] = cgroups.try_emplace(*path);
    if (first) cgroup->second = ReadCgroupFigures(*path);
    if (!cgroup->second.ok()) continue;
    if (first) snapshot.cgroups.push_back({*path, *cgroup->second});
    process.cgroup = *path;
  }
  snapshot.machine = ReadMachine().value_or(Machine());
}

void AddLayouts(const ProcessDir& directory, std::span<const Block> malloc_blocks,
                std::span<const Block> other_blocks, Process& process) {
  const absl::StatusOr<std::vector<Segment>> segments = ReadSegments(directory);
  if (!segments.ok() || segments->empty()) return;
  std::vector<MemoryRegion> regions;
  for (const Segment& segment : *segments) {
    regions.push_back(
        {segment.mapping.range, segment.rss_bytes, segment.kind == SegmentKind::kHeap});
  }
  process.layouts = MeasureLayouts(process, malloc_blocks, other_blocks, regions, getpagesize());
}

}  // namespace mlbpf
