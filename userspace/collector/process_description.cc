// The part of ProcessTracker that describes it. Prepare and Conclude use what the collector shares,
// and ReadHeap, which comes between them, may run on another thread.
#include <sys/types.h>

#include <algorithm>

#include "absl/time/time.h"
#include "analysis/earlier_findings.h"
#include "base/clock.h"
#include "collector/options.h"
#include "collector/process_tracker.h"
#include "heaps/site_aggregator.h"
#include "model/block.h"
#include "model/site.h"
#include "probes/record_store.h"
#include "runtimes/python.h"
#include "scan/leak_scan.h"

namespace mlbpf {

Process ProcessTracker::Describe(const ProcessState& state, bool with_blocks, ScanMode scanning) {
  CollectLateScan();
  const absl::Duration started = Uptime();
  const std::shared_ptr<HeapReadJob> reading = Prepare(state, with_blocks, scanning);
  ReadHeap(*reading);
  if (reading->registers != nullptr) {
    past_.Keep(reading->process, reading->blocks.malloc_blocks, started, /*is_late=*/false);
  }
  return Conclude(*reading, with_blocks);
}

void ProcessTracker::StartScan(bool with_blocks, ScanMode scanning) {
  CollectLateScan();
  if (scan_.is_pending()) return;
  const std::shared_ptr<HeapReadJob> reading = Prepare({}, with_blocks, scanning);
  reading->time_limit = context_.timeouts.scan;
  scan_.Start(context_.workers, reading);
}

Process ProcessTracker::TakeScan(bool with_blocks) {
  if (scan_.is_pending() && !scan_.is_late() && !scan_.IsRunning()) {
    const std::shared_ptr<HeapReadJob> reading = scan_.Take();
    past_.Keep(reading->process, reading->blocks.malloc_blocks, scan_.started(), /*is_late=*/false);
    return Conclude(*reading, with_blocks);
  }
  scan_.MarkLate();
  return Describe({}, with_blocks, ScanMode::kNotNow);
}

void ProcessTracker::CollectLateScan() {
  if (!scan_.is_late() || scan_.IsRunning()) return;
  const std::shared_ptr<HeapReadJob> reading = scan_.Take();
  context_.has_new_loss |=
      past_.Keep(reading->process, reading->blocks.malloc_blocks, scan_.started(),
                 /*is_late=*/true);
  NoteOverflows(*reading);
}

std::shared_ptr<HeapReadJob> ProcessTracker::Prepare(const ProcessState& state, bool with_blocks,
                                                     ScanMode scanning) {
  using Kind = ProcessState::Kind;
  const CollectorOptions& options = context_.options;
  const bool running = state.kind == Kind::kRunning;
  const pid_t thread = running ? OldestLiveThread(process_.pid()) : state.last_thread;
  context_.dispatch_events();
  own_stacks_.Refresh();
  // Every moment of a window costs its target.
  const bool is_window = scanning == ScanMode::kThenDetach;
  if (thread != 0 && !is_window) Refresh(ProcessDir(thread));
  // The first answer holds, since a process may overwrite its environment with a title.
  if (code_.HasGlibSlices() && !std::exchange(has_read_environment_, true)) {
    known_.blind_spot = DescribeGlibSlices(ProcessDir(process_.anchor()));
  }

  std::shared_ptr<HeapReadJob> reading(
      new HeapReadJob{context_.engine.records(), id_, process_.epoch(),
                      SiteAggregator(options.probes), known_, thread});
  Process& process = reading->process;
  process.ended = !running;
  process.out_of_memory = state.out_of_memory;
  process.runtime_memory = code_.RuntimeMemory();
  reading->request.word_size = process_.word_size();
  reading->target.read_swap = options.read_swap || !running;
  reading->detaches = is_window;

  for (const auto& heap : heaps_) heap->Refresh(ProcessDir(thread), process);
  const bool could_scan = options.scan && !process_.coverage().allocators.empty();
  const bool scan = could_scan && thread != 0 && scanning != ScanMode::kNotNow;
  const bool may_read_memory = thread != 0 && !is_window;
  reading->reads_blocks = with_blocks || scan || (past_.has_losses() && !running) ||
                          reading->records.HasDestroyedOwners(id_);
  reading->reads_counts_again = running && !is_window;
  reading->measures_layouts = (with_blocks || scan) && may_read_memory;
  reading->checks_guards = options.probes.checks_overflows && may_read_memory &&
                           process_.SeesEveryCall() && scanning != ScanMode::kNotNow;
  const std::vector<StackId> stacks = Count(*reading);
  const bool inspects =
      options.scan && options.inspects && running && thread != 0 && scanning == ScanMode::kIfAsked;
  if ((inspects || (scan && !is_window)) && !options.never_walks && context_.registers.ok()) {
    reading->walk_registers = context_.registers->get();
    reading->symbolizer = &context_.symbolizer;
    reading->walk = {.only_measures = !inspects,
                     .spare_bytes = options.walk_bytes,
                     .progress = options.on_scan_progress};
    if (inspects) reading->walk.files = DescribeFiles(process_.code().code());
  }
  if (scan) {
    PrepareScan(state, stacks, *reading);
  } else if (could_scan && running && scanning == ScanMode::kNotNow) {
    process.scan_note =
        scan_.is_pending() ? "a scan is still under way" : "the budget had no room for a scan";
  } else if (could_scan && state.out_of_memory) {
    process.scan_note = "the kernel took its memory away";
  } else if (could_scan) {
    process.scan_note = state.kind == Kind::kReplaced ? "it went on to run another program"
                                                      : "it ended before it could be scanned";
  }
  return reading;
}

// A map that cannot be read counts as a dropped event, so that the report does not read as clean.
std::vector<StackId> ProcessTracker::Count(HeapReadJob& reading) {
  SiteAggregator& sites = reading.sites;
  const absl::StatusOr<std::vector<RawSite>> counts = reading.records.Sites(id_);
  if (counts.ok()) sites.AddCounts(*counts);
  reading.process.dropped_events += !counts.ok();
  if (reading.reads_blocks && context_.options.keep_freed) {
    for (const RawFreedBlock& freed : reading.records.FreedBlocks(id_)) sites.AddFreed(freed);
  }
  // A site's stack may still be on its way when the site is read.
  context_.dispatch_events();

  for (const auto& heap : heaps_) heap->AddRecords(sites);
  return sites.ListSites(context_.engine.planner(), context_.stacks, reading.process);
}

void ProcessTracker::PrepareScan(const ProcessState& state, const std::vector<StackId>& stacks,
                                 HeapReadJob& reading) {
  if (!context_.registers.ok()) {
    reading.process.scan_note = std::string(context_.registers.status().message());
    reading.process.scan_failed = true;
    return;
  }
  const CollectorOptions& options = context_.options;
  reading.registers = context_.registers->get();
  ScanRequest& request = reading.request;
  request.every_block_known =
      process_.coverage().every_block && reading.process.dropped_events + DroppedEvents() == 0;
  request.exiting = state.kind == ProcessState::Kind::kExiting;
  request.uses_timers = code_.UsesTimers();
  reading.python_int_type = FindPythonIntType(process_.code().code());
  request.explain = options.explain;
  request.progress = options.on_scan_progress;
  if (options.explain) request.name_global = code_.GlobalSymbolizer(context_.symbolizer);
  for (const auto& heap : heaps_) heap->PrepareScan(stacks, request);
  if (!request.exiting) return;
  reading.target.exiting_thread = state.last_thread;
  reading.target.killed_threads = state.killed_threads;
  // The scan at an exit runs on this thread, so it may use the code map.
  reading.target.modules = &process_.code();
}

void ProcessTracker::NoteOverflows(HeapReadJob& reading) {
  if (!reading.checks_guards || !process_.SeesEveryCall() || process_.HasExited()) return;
  reading.process.dropped_events +=
      !reading.overflows.ok() && OldestLiveThread(process_.pid()) == reading.thread;
  context_.dispatch_events();
  for (const Overflow& overflow : reading.overflows.value_or(std::vector<Overflow>())) {
    Note(overflow);
  }
}

Process ProcessTracker::Conclude(HeapReadJob& reading, bool with_blocks) {
  NoteOverflows(reading);
  Process process = std::move(reading.process);
  SiteAggregator::Result found = std::move(reading.blocks);
  if (!process.sites.empty()) {
    process.totals.peak_bytes = std::max(process_.peak_bytes(), process.totals.live.bytes);
  }
  ReportDueErrors(process.ended ? UINT64_MAX : MonotonicNanos());
  process.errors = errors_.log().findings();
  AddCoverage(process);
  for (Site& site : process.sites) {
    site.uncertain |= process.dropped_events > 0 && site.live.blocks > 0;
  }
  if (!process.scanned && reading.reads_blocks) {
    past_.RecallByBlock(found.malloc_blocks, process);
  } else if (!process.scanned) {
    past_.RecallBySite(process);
  }
  for (const auto& heap : heaps_)
    heap->AddSites(reading.unjoined_threads, process, found.other_blocks);
  own_stacks_.AddTo(process);
  // Its releases are no longer seen, so nothing is known of the blocks that were not lost.
  if (!process_.coverage().refusal.ok()) {
    const bool has_losses = process.scanned;
    process = OnlyFindings(process);
    process.scanned = has_losses;
    with_blocks = false;
  }

  if (with_blocks) {
    std::vector<Block>& blocks = process.blocks.emplace(std::move(found.malloc_blocks));
    std::erase_if(blocks, [](const Block& block) { return block.site == kHiddenSite; });
    blocks.insert(blocks.end(), found.other_blocks.begin(), found.other_blocks.end());
    if (!found.other_blocks.empty()) std::ranges::stable_sort(blocks, {}, &Block::address);
  } else {
    process.freed_blocks.clear();
  }
  return process;
}

}  // namespace mlbpf
