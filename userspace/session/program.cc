#include "session/program.h"

#include <algorithm>
#include <filesystem>

#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "base/clock.h"
#include "proc/figures.h"
#include "proc/process_stat.h"
#include "session/resource_check.h"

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
  if (process.start_ns == 0) {
    // A process that began in the kernel's first tick must not read as one whose start is unknown.
    const absl::StatusOr<ProcessStat> stat = ReadProcessStat(ProcessDir(process.key.pid));
    if (stat.ok()) process.start_ns = std::max<uint64_t>(stat->StartNanos(), 1);
  }
  return true;
}

Program::Program(Instruments& instruments, ProbedProcess& process, ProcessKey key)
    : instruments_(instruments),
      process_(process),
      id_(process.program()),
      code_(instruments.tracer, process),
      known_{.key = key, .counted_since_ns = MonotonicNanos()},
      errors_(instruments.stacks),
      watched_ends_(instruments.tracer.maps(), process) {
  Refresh(ProcessDir(process.anchor()));
  if (const std::optional<HeapId> heap = instruments.tracer.planner().FindHeap(kFdHeap)) {
    descriptors_.emplace(*heap).Inherit(ProcessDir(process.anchor()));
  }
}

Program::~Program() {
  if (scan_) scan_->reading->is_cancelled = true;
}

void Program::Refresh(const ProcessDir& thread) {
  const auto is_over = [&] { return process_.ProgramIsOver() || process_.HasExited(); };
  Process now = known_;
  if (is_over() || !ReadIdentity(thread, now)) return;
  if (instruments_.programs_read_figures) now.os = ReadProcessFigures(thread).value_or(now.os);
  if (!is_over()) known_ = std::move(now);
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
  // An allocator makes some of the blocks for its own use by inlined code.
  if (release.heap == kMallocHeapId && !known &&
      code_.IsAllocator(instruments_.stacks.Caller(release.stack))) {
    return;
  }
  // A block that was given out unseen looks as if it had stayed freed.
  if (release.kind == FindingKind::kDoubleFree && known->freed_ns < process_.sight().gap_ended_ns) {
    return;
  }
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
  instruments_.stacks.Name(instruments_.timeouts.finding);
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

void Program::Note(const FinishedCall& call) {
  if (call.call == SystemCall::kCreateThread) return threads_.Apply(call, process_.word_size());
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
  RETURN_IF_ERROR(sight.refusal);
  if (!sight.failures.empty()) {
    return WithHint(absl::FailedPreconditionError(absl::StrJoin(sight.failures, "; ")),
                    "See what this kernel lacks with: mlbpf doctor");
  }
  if (!sight.allocators.empty()) return absl::OkStatus();
  if (!sight.waiting.empty()) return absl::UnavailableError(sight.waiting);
  return WithHint(absl::NotFoundError(WhyNoAllocator(instruments_.tracer.options())),
                  "Go programs and stripped static ones cannot be traced. Otherwise name the "
                  "allocator with --obj or --symbols-prefix");
}

std::string Program::FindBlindSpot() {
  if (!code_.HasGlibSlices()) return "";
  if (!has_slices_off_) {
    const std::string variables = ProcessDir(process_.anchor()).Read("environ").value_or("");
    has_slices_off_ = false;
    for (const absl::string_view variable : absl::StrSplit(variables, '\0')) {
      *has_slices_off_ |=
          absl::StartsWith(variable, "G_SLICE=") && absl::StrContains(variable, "always-malloc");
    }
  }
  if (*has_slices_off_) return "";
  return "GLib's slices hide the loss of its structures (G_SLICE=always-malloc turns them off)";
}

void Program::SetCoverage(Process& process) const {
  const Sight& sight = process_.sight();
  process.allocators = sight.allocators;
  process.coverage = sight.allocators.empty() ? Coverage::kCounters
                     : sight.every_block      ? Coverage::kExact
                                              : Coverage::kSinceAttach;
  std::vector<std::string> reasons = sight.limits;
  // A scan may have met a limit of its own.
  if (!process.coverage_reason.empty()) reasons.push_back(process.coverage_reason);
  if (!sight.waiting.empty() && !sight.allocators.empty()) reasons.push_back(sight.waiting);
  for (const std::string& allocator : sight.allocators) {
    if (instruments_.options.capture.checks_overflows && allocator != "glibc") {
      reasons.push_back("overflows are not checked in " + allocator +
                        ", whose layout is not known");
    }
  }
  if (const absl::Status trouble = Trouble(); !trouble.ok()) {
    reasons.insert(reasons.begin(), std::string(trouble.message()));
    // A service has the time to wait until the probes may go on.
    process.trace_failed = !(instruments_.options.is_service && absl::IsUnavailable(trouble));
  }
  process.coverage_reason = absl::StrJoin(reasons, "; ");
  process.dropped_events += process_.dropped_events() + errors_.left_out();
}

}  // namespace mlbpf
