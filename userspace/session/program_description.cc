// The part of Program that describes it. Prepare and Conclude use what the session shares, and
// ReadHeap, which comes between them, may run on another thread.
#include <algorithm>

#include "analysis/carry.h"
#include "base/clock.h"
#include "session/program.h"

namespace mlbpf {

Process Program::Describe(const Moment& moment, bool with_blocks, Scanning scanning) {
  CollectLateScan();
  const absl::Duration started = Uptime();
  const std::shared_ptr<HeapReading> reading = Prepare(moment, with_blocks, scanning);
  ReadHeap(*reading);
  if (reading->scanner != nullptr) {
    past_.Keep(reading->process, reading->blocks.malloc_blocks, started, /*is_late=*/false);
  }
  return Conclude(*reading, with_blocks);
}

void Program::StartScan(bool with_blocks, Scanning scanning) {
  CollectLateScan();
  if (scan_) return;
  const std::shared_ptr<HeapReading> reading = Prepare({}, with_blocks, scanning);
  reading->time_limit = instruments_.timeouts.scan;
  scan_ = {reading, instruments_.workers.Submit([reading] { ReadHeap(*reading); }), Uptime()};
}

void Program::AwaitScan() const {
  const absl::Duration timeout = instruments_.timeouts.snapshot;
  if (scan_ && scan_elapsed_ < timeout) {
    instruments_.options.waiter.Await(scan_->done, scan_->started + timeout);
  }
}

Process Program::TakeScan(bool with_blocks) {
  if (scan_ && !scan_->is_late && !IsScanning()) {
    const BackgroundScan scan = *std::exchange(scan_, std::nullopt);
    HeapReading& reading = *scan.reading;
    scan_elapsed_ = reading.elapsed;
    scan_cpu_seconds_ = reading.cpu_seconds;
    past_.Keep(reading.process, reading.blocks.malloc_blocks, scan.started, /*is_late=*/false);
    return Conclude(reading, with_blocks);
  }
  if (scan_) scan_->is_late = true;
  return Describe({}, with_blocks, Scanning::kNotNow);
}

void Program::CollectLateScan() {
  if (!scan_ || !scan_->is_late || IsScanning()) return;
  const BackgroundScan scan = *std::exchange(scan_, std::nullopt);
  HeapReading& reading = *scan.reading;
  scan_elapsed_ = reading.elapsed;
  scan_cpu_seconds_ = reading.cpu_seconds;
  instruments_.has_new_loss |=
      past_.Keep(reading.process, reading.blocks.malloc_blocks, scan.started, /*is_late=*/true);
  NoteOverflows(reading);
}

std::shared_ptr<HeapReading> Program::Prepare(const Moment& moment, bool with_blocks,
                                              Scanning scanning) {
  using State = Moment::State;
  const SessionOptions& options = instruments_.options;
  const bool running = moment.state == State::kRunning;
  const pid_t thread = running ? OldestLiveThread(process_.pid()) : moment.last_thread;
  instruments_.handle_events();
  // Every moment of a window costs its target.
  const bool in_haste = scanning == Scanning::kThenDetach;
  if (thread != 0 && !in_haste) Refresh(ProcessDir(thread));

  std::shared_ptr<HeapReading> reading(new HeapReading{instruments_.tracer.records(), id_,
                                                       process_.epoch(), Census(options.capture),
                                                       known_, thread});
  Process& process = reading->process;
  process.ended = !running;
  process.out_of_memory = moment.out_of_memory;
  process.runtime_memory = code_.RuntimeMemory();
  process.blind_spot = FindBlindSpot();
  reading->request.word_size = process_.word_size();
  reading->request.read_swap = options.read_swap || !running;
  reading->detaches = in_haste;

  if (descriptors_) process.descriptor_targets = descriptors_->Reconcile(ProcessDir(thread));
  const bool could_scan = options.scan && !process_.sight().allocators.empty();
  const bool scan = could_scan && thread != 0 && scanning != Scanning::kNotNow;
  const bool may_read_memory = thread != 0 && !in_haste;
  reading->reads_blocks = with_blocks || scan || (past_.has_losses() && !running) ||
                          reading->records.HasDestroyedOwners(id_);
  reading->reads_counts_again = running && !in_haste;
  reading->measures_layouts = (with_blocks || scan) && may_read_memory;
  reading->checks_guards = options.capture.checks_overflows && may_read_memory &&
                           process_.SeesEveryCall() && scanning != Scanning::kNotNow;
  const std::vector<StackId> stacks = Count(*reading);
  if (scan) {
    PrepareScan(moment, stacks, *reading);
  } else if (could_scan && running && scanning == Scanning::kNotNow) {
    process.scan_note = scan_ ? "a scan is still under way" : "the budget had no room for a scan";
  } else if (could_scan && moment.out_of_memory) {
    process.scan_note = "the kernel took its memory away";
  } else if (could_scan) {
    process.scan_note = moment.state == State::kReplaced ? "it went on to run another program"
                                                         : "it ended before it could be scanned";
  }
  return reading;
}

// A map that cannot be read counts as a dropped event, so that the report does not read as clean.
std::vector<StackId> Program::Count(HeapReading& reading) {
  Census& census = reading.census;
  const absl::StatusOr<std::vector<RawSite>> sites = reading.records.Sites(id_);
  if (sites.ok()) census.AddCounts(*sites);
  reading.process.dropped_events += !sites.ok();
  if (reading.reads_blocks && instruments_.options.keep_freed) {
    for (const RawFreedBlock& freed : reading.records.FreedBlocks(id_)) census.AddFreed(freed);
  }
  // A site's stack may still be on its way when the site is read.
  instruments_.handle_events();

  const auto add_ledger = [&](const auto& ledger) {
    census.AddCounts(ledger.Sites());
    for (const RawBlock& block : ledger.Blocks()) census.AddBlock(block);
  };
  if (mappings_ && instruments_.options.report_mappings) add_ledger(*mappings_);
  if (descriptors_) add_ledger(*descriptors_);
  return census.ListSites(instruments_.tracer.planner(), instruments_.stacks, reading.process);
}

void Program::PrepareScan(const Moment& moment, const std::vector<StackId>& stacks,
                          HeapReading& reading) {
  if (!instruments_.scanner.ok()) {
    reading.process.scan_note = std::string(instruments_.scanner.status().message());
    reading.process.scan_failed = true;
    return;
  }
  const SessionOptions& options = instruments_.options;
  const int64_t dropped =
      reading.process.dropped_events + process_.dropped_events() + errors_.left_out();
  reading.scanner = instruments_.scanner->get();
  ScanRequest& request = reading.request = {
      .pid = process_.pid(),
      .thread = reading.thread,
      .word_size = process_.word_size(),
      .every_block_known = process_.sight().every_block && dropped == 0 && !code_.MayMissBlocks(),
      .exiting = moment.state == Moment::State::kExiting,
      .killed_threads = moment.killed_threads,
      .allocator_memory = mappings_ ? mappings_->AllocatorMemory() : std::vector<AddressRange>(),
      .glibc_data = code_.GlibcData(),
      .has_jemalloc = std::ranges::count(process_.sight().allocators, std::string("jemalloc")) != 0,
      .uses_timers = code_.UsesTimers(),
      .hides_sites = options.capture.min_size != 0 || options.capture.max_size != UINT64_MAX,
      .thread_state_offset = code_.ThreadStateOffset(),
      .explain = options.explain,
      .progress = options.on_scan_progress,
      .uses_spare_bytes = code_.MayUseSpareBytes(),
      .read_swap = reading.request.read_swap,
  };
  std::ranges::copy(code_.DonatedMemory(), std::back_inserter(request.allocator_memory));
  for (size_t site = 0; site < stacks.size(); ++site) {
    const RawFrame caller = instruments_.stacks.Caller(stacks[site]);
    if (code_.IsAllocator(caller)) request.allocator_sites.push_back(static_cast<SiteId>(site));
    request.held_by.push_back(code_.HolderOf(caller));
  }
  // The scan at an exit runs on this thread, so it may use the code map.
  if (request.exiting) {
    request.find_idle_frames = [this](const ThreadState& thread, MemoryReader& memory) {
      return FindIdleFrames(process_.code(), process_.word_size(), thread, memory);
    };
  }
  if (options.explain) request.name_global = code_.GlobalNamer(instruments_.namer);
}

void Program::NoteOverflows(HeapReading& reading) {
  if (!reading.checks_guards || !process_.SeesEveryCall() || process_.HasExited()) return;
  reading.process.dropped_events +=
      !reading.overflows.ok() && OldestLiveThread(process_.pid()) == reading.thread;
  instruments_.handle_events();
  for (const Overflow& overflow : reading.overflows.value_or(std::vector<Overflow>())) {
    Note(overflow);
  }
}

Process Program::Conclude(HeapReading& reading, bool with_blocks) {
  NoteOverflows(reading);
  Process process = std::move(reading.process);
  Census::Result census = std::move(reading.blocks);
  if (!process.sites.empty()) {
    process.totals.peak_bytes = std::max(process_.peak_bytes(), process.totals.live.bytes);
  }
  Settle(process.ended ? UINT64_MAX : MonotonicNanos());
  process.errors = errors_.findings();
  SetCoverage(process);
  for (Site& site : process.sites) {
    site.uncertain |= process.dropped_events > 0 && site.live.blocks > 0;
  }
  if (!process.scanned && reading.reads_blocks) {
    past_.RecallByBlock(census.malloc_blocks, process);
  } else if (!process.scanned) {
    past_.RecallBySite(process);
  }
  threads_.AddSites(reading.unjoined_threads, instruments_.stacks, process, census.other_blocks);
  // Its releases are no longer seen, so nothing is known of the blocks that were not lost.
  if (!process_.sight().refusal.ok()) {
    const bool has_losses = process.scanned;
    process = OnlyFindings(process);
    process.scanned = has_losses;
    with_blocks = false;
  }

  if (with_blocks) {
    std::vector<Block>& blocks = process.blocks.emplace(std::move(census.malloc_blocks));
    std::erase_if(blocks, [](const Block& block) { return block.site == kHiddenSite; });
    blocks.insert(blocks.end(), census.other_blocks.begin(), census.other_blocks.end());
    if (!census.other_blocks.empty()) std::ranges::stable_sort(blocks, {}, &Block::address);
  } else {
    process.freed_blocks.clear();
  }
  return process;
}

}  // namespace mlbpf
