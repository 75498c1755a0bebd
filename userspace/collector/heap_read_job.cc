#include "collector/heap_read_job.h"

#include <unistd.h>

#include <optional>
#include <span>
#include <utility>

#include "analysis/layout.h"
#include "base/clock.h"
#include "base/units.h"
#include "collector/heap_walk.h"
#include "model/block.h"
#include "probes/overflow_check.h"
#include "proc/process_dir.h"
#include "proc/segments.h"

namespace mlbpf {
namespace {

// A map that cannot be read counts as a dropped event, so that the report does not read as clean.
void ReadBlocks(HeapReadJob& reading) {
  SiteAggregator& sites = reading.sites;
  sites.ExpectBlocks();
  absl::Status status = reading.records.ForEachBlock(
      reading.program, [&](const RawBlock& block) { sites.AddBlock(block); });
  if (reading.reads_counts_again) {
    const absl::StatusOr<std::vector<RawSite>> counts = reading.records.ReadSites(reading.program);
    if (counts.ok()) sites.AddCounts(*counts);
    status.Update(counts.status());
  }
  reading.process.dropped_events += !status.ok();
  reading.request.every_block_known &= status.ok();
}

// What lies now at the address of each block that is not known to be reachable.
absl::StatusOr<std::vector<Block>> LookUpSuspects(const HeapReadJob& reading) {
  std::vector<Block> blocks;
  for (const Block& then : reading.blocks.malloc_blocks) {
    if (then.verdict == Verdict::kReachable) continue;
    if (const auto now = reading.records.Find(reading.program, kMallocHeapId, then.address)) {
      blocks.push_back({now->address, now->size, now->born_ns, kHiddenSite});
    }
  }
  if (reading.epoch.IsOver()) {
    return absl::AbortedError("it ended, or lost its probes, during the scan");
  }
  return blocks;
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

void ScanHeap(HeapReadJob& reading) {
  ScanRequest request = std::move(reading.request);
  std::optional<absl::StatusOr<std::vector<Block>>> at_detach;
  request.drain = [&] { return at_detach ? *at_detach : LookUpSuspects(reading); };
  if (reading.detaches) {
    request.after_probed_passes = [&] {
      at_detach = LookUpSuspects(reading);
      reading.epoch.End();
    };
  }
  LiveTarget target(reading.process.key.pid, *reading.registers, std::move(reading.target));
  reading.unjoined_threads =
      ScanForLeaks(target, request, reading.blocks.malloc_blocks, reading.process);
}

}  // namespace

void ReadHeap(HeapReadJob& reading) {
  if (reading.is_cancelled) return;
  const absl::Duration start = Uptime();
  const double cpu_at_start = ThreadCpuSeconds();
  const ProcessDir thread(reading.thread);
  if (reading.reads_blocks) ReadBlocks(reading);
  reading.blocks = std::move(reading.sites).Finish(reading.process);
  if (reading.checks_guards) {
    reading.overflows = FindOverflows(reading.records, reading.program, thread,
                                      reading.request.word_size, reading.target.read_swap);
  }
  if (reading.measures_layouts) {
    AddLayouts(thread, reading.blocks.malloc_blocks, reading.blocks.other_blocks, reading.process);
  }
  reading.target.may_go_on = [&, deadline = Uptime() + reading.time_limit] {
    if (reading.is_cancelled) return absl::CancelledError("the scan is no longer needed");
    if (Uptime() < deadline) return absl::OkStatus();
    return absl::DeadlineExceededError("the scan was given up after " +
                                       FormatTimeSpan(reading.time_limit));
  };
  HeapWalk walk(reading);
  walk.PrepareScan(reading.request);
  if (reading.registers != nullptr) ScanHeap(reading);
  walk.Finish();
  if (reading.detaches) reading.epoch.End();
  reading.cpu_seconds = ThreadCpuSeconds() - cpu_at_start;
  reading.elapsed = Uptime() - start;
}

}  // namespace mlbpf
