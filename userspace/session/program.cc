#include "session/program.h"

#include <algorithm>
#include <filesystem>

#include "absl/strings/str_join.h"
#include "absl/strings/strip.h"
#include "analysis/carry.h"
#include "base/clock.h"
#include "capture/guards.h"
#include "proc/figures.h"
#include "session/resource_check.h"
#include "session/surroundings.h"

namespace mlbpf {
namespace {

// A call that was under way when the probes went on returns a block that is never recorded.
constexpr uint64_t kCallsInFlightNs = 100'000'000;
constexpr size_t kLongestThreadName = 15;

std::string WhyNoAllocator(const CaptureOptions& options) {
  if (!options.object.empty()) return "no allocator found in " + options.object;
  if (!options.symbols_prefix.empty()) {
    return "no allocator found with the prefix " + options.symbols_prefix;
  }
  return "no allocator found: none of its files names a malloc and a free";
}

std::string WholeCommand(const std::string& name, const std::string& exe) {
  const std::string file = std::filesystem::path(exe).filename();
  return name.size() == kLongestThreadName && file.starts_with(name) ? file : name;
}

}  // namespace

bool ReadIdentity(const ProcessDir& thread, Process& process) {
  const absl::StatusOr<std::string> name = ProcessDir(process.key.pid).Read("comm");
  const absl::StatusOr<std::string> exe = thread.ReadLink("exe");
  if (!name.ok() || !exe.ok()) return false;
  process.exe = std::string(absl::StripSuffix(*exe, " (deleted)"));
  process.command = WholeCommand(std::string(absl::StripSuffix(*name, "\n")), process.exe);
  process.os = ReadProcessFigures(thread).value_or(process.os);
  return true;
}

Program::Program(Instruments& instruments, ProbedProcess& process, ProcessKey key)
    : instruments_(instruments),
      process_(process),
      id_(process.program()),
      code_(instruments.tracer, process),
      known_{.key = key},
      errors_(instruments.stacks),
      watched_ends_(instruments.tracer.maps(), process) {
  Refresh(ProcessDir(process.anchor()));
  if (const std::optional<HeapId> heap = instruments.tracer.planner().FindHeap(kFdHeap)) {
    descriptors_.emplace(*heap).Inherit(ProcessDir(process.anchor()));
  }
}

void Program::Refresh(const ProcessDir& thread) {
  const auto is_over = [&] { return process_.ProgramIsOver() || process_.HasExited(); };
  Process now = known_;
  if (!is_over() && ReadIdentity(thread, now) && !is_over()) known_ = std::move(now);
}

void Program::NameIfUnknown(const std::string& command, const std::string& exe) {
  if (!known_.exe.empty()) return;
  known_.exe = exe;
  known_.command = WholeCommand(command, exe);
}

void Program::Note(const BadRelease& release) {
  const std::optional<RawFreedBlock>& known = release.known;
  if (release.kind == FindingKind::kMismatchedFree &&
      code_.IsOperatorNew(instruments_.stacks.Caller(known->block.stack))) {
    return;
  }
  // A program that shares its probes is judged before it is known whether they covered its files.
  if (!known && release.heap == kMallocHeapId && instruments_.options.capture.for_everyone &&
      !process_.sight().every_block) {
    return;
  }
  if (release.kind == FindingKind::kInvalidFree &&
      LacksAnOpenFunction(instruments_.tracer,
                          instruments_.tracer.planner().HeapName(release.heap))) {
    return;
  }
  // A block that was given out unseen looks as if it had stayed freed.
  const bool may_have_missed_a_call =
      process_.dropped_events() > 0 ||
      (release.kind == FindingKind::kDoubleFree && known_.os.threads > 1 &&
       !process_.sight().every_block &&
       known->freed_ns < process_.sight().armed_ns + kCallsInFlightNs);
  if (may_have_missed_a_call && wants_certainty_) return;
  Announce(errors_.Add(release, instruments_.tracer.planner().HeapName(release.heap),
                       may_have_missed_a_call));
}

void Program::Announce(const Finding* finding) {
  if (finding == nullptr || !instruments_.options.on_finding) return;
  instruments_.stacks.Name();
  Process process = known_;
  SetCoverage(process);
  instruments_.options.on_finding(process, *finding);
}

void Program::Note(const Overflow& overflow) {
  // A watchpoint fired but nothing has changed. glibc keeps its own headers up to date, and a
  // masked vector store may trap for bytes that it leaves alone.
  if (overflow.extent == 0 &&
      ((!overflow.has_spare_bytes && code_.IsGlibc(instruments_.stacks.Caller(overflow.writer))) ||
       process_.code().StoreBefore(overflow.writer_pc).size == 0)) {
    return;
  }
  const bool may_have_missed_a_call = process_.dropped_events() > 0;
  if (may_have_missed_a_call && wants_certainty_) return;
  Announce(errors_.Add(overflow, may_have_missed_a_call));
}

void Program::Note(const WatchRequest& request) {
  WatchedSite& site = instruments_.watched_site;
  site.NoteFailure(
      watched_ends_.Answer(request, site.Owns(instruments_.stacks.Frames(request.stack))));
}

void Program::CheckGuards(const ProcessDir& thread, Process& process) {
  if (!process_.SeesEveryCall()) return;
  const absl::StatusOr<std::vector<Overflow>> overflows =
      FindOverflows(instruments_.tracer.records(), id_, thread, process_.word_size(),
                    instruments_.options.read_swap || process.ended);
  if (!process_.SeesEveryCall() || process_.HasExited()) return;
  process.dropped_events += !overflows.ok() && OldestLiveThread(process_.pid()) == thread.id();
  instruments_.handle_events();
  for (const Overflow& overflow : overflows.value_or(std::vector<Overflow>())) Note(overflow);
}

void Program::Note(const FinishedCall& call) {
  if (call.call == SystemCall::kMap || call.call == SystemCall::kUnmap ||
      call.call == SystemCall::kRemap || call.call == SystemCall::kMoveBreak) {
    if (!mappings_) {
      mappings_.emplace(*instruments_.tracer.planner().FindHeap(kMmapHeap), process_.word_size());
    }
    mappings_->Apply(call, code_.MapperOf(call, instruments_.stacks.Caller(call.stack)));
    return;
  }
  // A vfork child shares the memory, but has descriptors of its own.
  if (call.pid != 0 && call.pid != process_.pid()) return;
  if (const std::optional<BadRelease> release = descriptors_->Apply(call)) Note(*release);
}

void Program::Settle(uint64_t now_ns) {
  if (!descriptors_) return;
  for (const BadRelease& release : descriptors_->Settle(now_ns)) Note(release);
}

absl::Status Program::Trouble() const {
  const Sight& sight = process_.sight();
  if (!sight.failures.empty()) {
    return WithHint(absl::FailedPreconditionError(absl::StrJoin(sight.failures, "; ")),
                    "See what this kernel lacks with: mlbpf doctor");
  }
  if (!sight.allocators.empty()) return absl::OkStatus();
  return WithHint(absl::NotFoundError(WhyNoAllocator(instruments_.tracer.options())),
                  "Go programs and stripped static ones cannot be traced. Otherwise name the "
                  "allocator with --obj or --symbols-prefix");
}

void Program::SetCoverage(Process& process) const {
  const Sight& sight = process_.sight();
  process.allocators = sight.allocators;
  process.coverage = sight.allocators.empty() ? Coverage::kCounters
                     : sight.every_block      ? Coverage::kExact
                                              : Coverage::kSinceAttach;
  std::vector<std::string> reasons = sight.limits;
  for (const std::string& allocator : sight.allocators) {
    if (instruments_.options.capture.checks_overflows && allocator != "glibc") {
      reasons.push_back("overflows are not checked in " + allocator +
                        ", whose layout is not known");
    }
  }
  if (const absl::Status trouble = Trouble(); !trouble.ok()) {
    reasons.insert(reasons.begin(), std::string(trouble.message()));
  }
  process.coverage_reason = absl::StrJoin(reasons, "; ");
  process.dropped_events += process_.dropped_events() + errors_.left_out();
}

// A map that cannot be read counts as a dropped event, so that the report does not read as clean.
Census::Result Program::Count(Process& process, bool with_blocks, bool running) {
  RecordStore& records = instruments_.tracer.records();
  Census census(instruments_.tracer, instruments_.stacks);
  const auto add_counts = [&] {
    const absl::StatusOr<std::vector<RawSite>> sites = records.Sites(id_);
    if (sites.ok()) census.AddCounts(*sites);
    process.dropped_events += !sites.ok();
  };
  add_counts();
  if (with_blocks) {
    census.ExpectBlocks();
    process.dropped_events +=
        !records.ForEachBlock(id_, [&](const RawBlock& block) { census.AddBlock(block); }).ok();
    if (instruments_.options.keep_freed) {
      for (const RawFreedBlock& freed : records.FreedBlocks(id_)) census.AddFreed(freed);
    }
    if (running) add_counts();
  }
  instruments_.handle_events();

  const auto add_ledger = [&](const auto& ledger) {
    census.AddCounts(ledger.Sites());
    for (const RawBlock& block : ledger.Blocks()) census.AddBlock(block);
  };
  if (mappings_ && instruments_.options.report_mappings) add_ledger(*mappings_);
  if (descriptors_) add_ledger(*descriptors_);
  return std::move(census).Finish(process);
}

// What lies now at the address of each block that is not known to be reachable.
absl::StatusOr<std::vector<Block>> Program::LookUp(const std::vector<Block>& judged) const {
  std::vector<Block> blocks;
  for (const Block& then : judged) {
    if (then.verdict == Verdict::kReachable) continue;
    if (const auto now = instruments_.tracer.records().Find(id_, kMallocHeapId, then.address)) {
      blocks.push_back({now->address, now->size, now->born_ns, kHiddenSite});
    }
  }
  if (process_.ProgramIsOver() || process_.HasExited()) {
    return absl::AbortedError("it ended, or lost its probes, during the scan");
  }
  return blocks;
}

void Program::Scan(const Moment& moment, pid_t thread, Scanning scanning, Census::Result& census,
                   Process& process) {
  if (!instruments_.scanner.ok()) {
    process.scan_note = std::string(instruments_.scanner.status().message());
    return;
  }
  ScanRequest request = {
      .pid = process_.pid(),
      .thread = thread,
      .word_size = process_.word_size(),
      .every_block_known = process_.sight().every_block && process.dropped_events == 0,
      .exiting = moment.state == Moment::State::kExiting,
      .killed_threads = moment.killed_threads,
      .allocator_memory = mappings_ ? mappings_->AllocatorMemory() : std::vector<AddressRange>(),
      .glibc_data = code_.GlibcData(),
      .explain = instruments_.options.explain,
      .progress = instruments_.options.on_scan_progress,
      .uses_spare_bytes = code_.MayUseSpareBytes(),
      .read_swap = instruments_.options.read_swap,
  };
  std::ranges::copy(code_.DonatedMemory(), std::back_inserter(request.allocator_memory));
  for (size_t site = 0; site < census.stacks.size(); ++site) {
    if (code_.IsAllocator(instruments_.stacks.Caller(census.stacks[site]))) {
      request.allocator_sites.push_back(static_cast<SiteId>(site));
    }
  }
  request.name_global = [&](uint64_t address) {
    return code_.NameGlobal(address, instruments_.namer);
  };
  std::optional<absl::StatusOr<std::vector<Block>>> at_detach;
  request.drain = [&] { return at_detach ? *at_detach : LookUp(census.malloc_blocks); };
  if (scanning == Scanning::kThenDetach) {
    request.after_watched_passes = [&] {
      at_detach = LookUp(census.malloc_blocks);
      process_.Detach();
    };
  }
  (*instruments_.scanner)->Judge(request, census.malloc_blocks, process);
  if (!process.scanned) return;
  lost_.clear();
  std::ranges::copy_if(census.malloc_blocks, std::back_inserter(lost_), IsLost);
  losing_sites_ = lost_.empty() ? std::vector<Site>() : process.sites;
}

// Nothing can come to point to a lost block, so the proof holds for as long as it stays allocated.
void Program::RecallLosses(std::vector<Block>& blocks, Process& process) const {
  for (const Block& lost : lost_) {
    const auto block = std::ranges::lower_bound(blocks, lost.address, {}, &Block::address);
    if (block == blocks.end() || block->address != lost.address || block->born_ns != lost.born_ns ||
        block->site == kHiddenSite) {
      continue;
    }
    block->verdict = lost.verdict;
    std::optional<Verdicts>& verdicts = process.site(block->site).verdicts;
    if (!verdicts) verdicts.emplace();
    (*verdicts)[lost.verdict] += {1, static_cast<int64_t>(block->size)};
    process.scanned = true;
  }
  CarryLossNotes(losing_sites_, process);
  if (process.scanned) process.scan_note += "; the losses are those that an earlier scan proved";
}

Process Program::Describe(const Moment& moment, bool with_blocks, Scanning scanning) {
  using State = Moment::State;
  const SessionOptions& options = instruments_.options;
  const bool running = moment.state == State::kRunning;
  const pid_t thread = running ? OldestLiveThread(process_.pid()) : moment.last_thread;
  instruments_.handle_events();
  // Every moment of a window costs its target.
  const bool in_haste = scanning == Scanning::kThenDetach;
  if (thread != 0 && !in_haste) Refresh(ProcessDir(thread));

  Process process = known_;
  process.ended = !running;
  process.out_of_memory = moment.out_of_memory;
  if (descriptors_) process.descriptor_targets = descriptors_->Reconcile(ProcessDir(thread));
  const bool could_scan = options.scan && !process_.sight().allocators.empty();
  const bool scan = could_scan && thread != 0 && scanning != Scanning::kNotNow;
  Census::Result census =
      Count(process, with_blocks || scan || !lost_.empty(), running && !in_haste);
  process.totals.peak_bytes = std::max(process_.peak_bytes(), process.totals.live.bytes);
  if (options.capture.checks_overflows && thread != 0 && !in_haste) {
    CheckGuards(ProcessDir(thread), process);
  }
  Settle(running ? MonotonicNanos() : UINT64_MAX);
  process.errors = errors_.findings();
  SetCoverage(process);
  for (Site& site : process.sites) {
    site.uncertain = process.dropped_events > 0 && site.live.blocks > 0;
  }

  if ((with_blocks || scan) && thread != 0 && !in_haste) {
    AddLayouts(ProcessDir(thread), census.malloc_blocks, census.other_blocks, process);
  }
  if (scan) {
    Scan(moment, thread, scanning, census, process);
  } else if (could_scan && running && scanning == Scanning::kNotNow) {
    process.scan_note = "the budget had no room for a scan";
  } else if (could_scan) {
    process.scan_note = moment.state == State::kReplaced ? "it went on to run another program"
                                                         : "it ended before it could be scanned";
  }
  if (!process.scanned) RecallLosses(census.malloc_blocks, process);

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
