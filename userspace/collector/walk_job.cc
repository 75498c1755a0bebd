#include "collector/walk_job.h"

#include <malloc.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

#include "base/clock.h"
#include "base/status.h"
#include "base/units.h"
#include "collector/inspector.h"
#include "inventory/inspection.h"
#include "model/block.h"
#include "probes/events.h"
#include "proc/process_dir.h"
#include "target/page_map.h"

namespace mlbpf {
namespace {

// The map's order is as good as a random one.
std::vector<RawBlock> SampleRecords(const WalkJob::Records& records, size_t most) {
  std::vector<RawBlock> blocks;
  records.store
      .ForEachBlock(records.program,
                    [&](const RawBlock& block) {
                      if (block.heap == kMallocHeapId && blocks.size() < most)
                        blocks.push_back(block);
                    })
      .IgnoreError();
  std::ranges::sort(blocks, {}, &RawBlock::address);
  return blocks;
}

// A record says nothing once its probes have stopped seeing releases.
void CompareWithRecords(const WalkJob::Records& records, WalkJob& job) {
  const auto find = [&](uint64_t address) {
    return records.store.Find(records.program, kMallocHeapId, address);
  };
  for (const Block& lost : job.result.lost) {
    if (const std::optional<RawBlock> block = find(lost.address))
      job.traced_losses.emplace_back(block->stack, &lost);
  }
  for (size_t i = 0; i < job.result.sightings.size(); ++i) {
    const RawBlock& then = job.sampled[i];
    if (find(then.address).value_or(RawBlock()).born_ns != then.born_ns)
      job.result.sightings[i] = {};
  }
  if (!records.epoch.IsOver()) return;
  job.traced_losses.clear();
  job.result.sightings.clear();
}

int64_t UntouchedBytesOf(const std::vector<Block>& blocks, const ProcessDir& thread) {
  const absl::StatusOr<PageMap> map = PageMap::Open(thread);
  const uint64_t page = PageSize();
  std::array<PageEntry, PageMap::kWindowPages> window;
  int64_t pages = 0;
  for (const Block& block : blocks) {
    const uint64_t end = (block.address + block.size) & -page;
    for (uint64_t next = (block.address + page - 1) & -page; map.ok() && next < end;
         next += window.size() * page) {
      const auto entries =
          absl::MakeSpan(window).first(std::min<uint64_t>((end - next) / page, window.size()));
      if (!map->Read(next, entries).ok()) return 0;
      pages += std::ranges::count(entries, false, &PageEntry::present);
    }
  }
  return pages * static_cast<int64_t>(page);
}

}  // namespace

void RunWalk(WalkJob& job) {
  constexpr int64_t kMostSampled = 20'000;
  job.began_ns = MonotonicNanos();
  job.options.needs_walker = true;
  job.options.may_go_on = [&job, deadline = Uptime() + job.time_limit] {
    if (job.is_cancelled) return absl::CancelledError("the walk is no longer needed");
    if (Uptime() < deadline) return absl::OkStatus();
    return absl::DeadlineExceededError("the walk was given up after " +
                                       FormatTimeSpan(job.time_limit));
  };
  if (job.records)
    job.sampled = SampleRecords(*job.records, std::min(kMostSampled, job.options.most_bytes >> 10));
  InspectionQuestions questions = {.known_lost = std::move(job.known_lost)};
  for (const RawBlock& block : job.records ? job.sampled : job.window.blocks)
    questions.addresses.push_back(block.address);
  {
    Inspector inspector(job.reader, job.symbolizer, job.options);
    job.result = inspector.Inspect(job.pid, std::move(questions));
    job.files = inspector.ListFiles();
  }
  if (job.records) CompareWithRecords(*job.records, job);
  job.result.process.inventory->untouched_lost_bytes =
      UntouchedBytesOf(job.result.lost, ProcessDir(OldestLiveThread(job.pid)));
  malloc_trim(0);
}

}  // namespace mlbpf
