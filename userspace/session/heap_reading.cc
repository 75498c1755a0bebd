#include "session/heap_reading.h"

#include "base/clock.h"
#include "base/units.h"
#include "capture/guards.h"
#include "session/surroundings.h"

namespace mlbpf {
namespace {

// A map that cannot be read counts as a dropped event, so that the report does not read as clean.
void ReadBlocks(HeapReading& reading) {
  Census& census = reading.census;
  census.ExpectBlocks();
  absl::Status status = reading.records.ForEachBlock(
      reading.program, [&](const RawBlock& block) { census.AddBlock(block); });
  if (reading.reads_counts_again) {
    const absl::StatusOr<std::vector<RawSite>> sites = reading.records.ReadSites(reading.program);
    if (sites.ok()) census.AddCounts(*sites);
    status.Update(sites.status());
  }
  reading.process.dropped_events += !status.ok();
  reading.request.every_block_known &= status.ok();
}

// What lies now at the address of each block that is not known to be reachable.
absl::StatusOr<std::vector<Block>> LookUpSuspects(const HeapReading& reading) {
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

void ScanHeap(HeapReading& reading) {
  ScanRequest request = std::move(reading.request);
  std::optional<absl::StatusOr<std::vector<Block>>> at_detach;
  request.drain = [&] { return at_detach ? *at_detach : LookUpSuspects(reading); };
  if (reading.detaches) {
    request.after_watched_passes = [&] {
      at_detach = LookUpSuspects(reading);
      reading.epoch.End();
    };
  }
  request.may_go_on = [&, deadline = Uptime() + reading.time_limit] {
    if (reading.is_cancelled) return absl::CancelledError("the scan is no longer needed");
    if (Uptime() < deadline) return absl::OkStatus();
    return absl::DeadlineExceededError("the scan was given up after " +
                                       FormatTimeSpan(reading.time_limit));
  };
  reading.unjoined_threads =
      reading.scanner->Judge(request, reading.blocks.malloc_blocks, reading.process);
}

}  // namespace

void ReadHeap(HeapReading& reading) {
  if (reading.is_cancelled) return;
  const absl::Duration start = Uptime();
  const double cpu_at_start = ThreadCpuSeconds();
  const ProcessDir thread(reading.thread);
  if (reading.reads_blocks) ReadBlocks(reading);
  reading.blocks = std::move(reading.census).Finish(reading.process);
  if (reading.checks_guards) {
    reading.overflows = FindOverflows(reading.records, reading.program, thread,
                                      reading.request.word_size, reading.request.read_swap);
  }
  if (reading.measures_layouts) {
    AddLayouts(thread, reading.blocks.malloc_blocks, reading.blocks.other_blocks, reading.process);
  }
  if (reading.scanner != nullptr) ScanHeap(reading);
  if (reading.detaches) reading.epoch.End();
  reading.cpu_seconds = ThreadCpuSeconds() - cpu_at_start;
  reading.elapsed = Uptime() - start;
}

}  // namespace mlbpf
