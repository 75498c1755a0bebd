#include "collector/process_tracker.h"

#include <algorithm>

#include "base/clock.h"
#include "proc/identity.h"
#include "proc/stats.h"
#include "watchpoint/watched_site.h"

namespace mlbpf {

ProcessTracker::ProcessTracker(CollectorContext& context, ProbedProcess& process,
                               RuntimeStacks& own_stacks, ProcessKey key)
    : context_(context),
      process_(process),
      own_stacks_(own_stacks),
      id_(process.program()),
      code_(context.engine, process),
      known_{.key = key, .counted_since_ns = MonotonicNanos()},
      heap_context_{context.engine, process, context.stacks, code_,
                    [this](const BadRelease& release) { Note(release); }},
      errors_(heap_context_),
      overflow_watchpoints_(context.engine.maps(), process) {
  Refresh(ProcessDir(process.anchor()));
  for (const HeapKind& kind : HeapKinds()) {
    if (kind.make != nullptr) heaps_.push_back(kind.make(heap_context_));
  }
  std::erase(heaps_, nullptr);
}

void ProcessTracker::Refresh(const ProcessDir& thread) {
  const auto is_over = [&] { return process_.ProgramIsOver() || process_.HasExited(); };
  Process now = known_;
  if (is_over() || !ReadIdentity(thread, now)) return;
  if (context_.trackers_read_stats) now.os = ReadProcessStats(thread).value_or(now.os);
  if (known_.os.rss_bytes != 0)
    now.placed_gain_bytes += now.os.placed_used_bytes - known_.os.placed_used_bytes;
  if (!is_over()) known_ = std::move(now);
}

void ProcessTracker::NameIfUnknown(const std::string& command, const std::string& exe) {
  if (!known_.exe.empty()) return;
  known_.exe = exe;
  known_.command = WholeCommand(command, exe);
}

void ProcessTracker::Note(const BadRelease& release) {
  if (std::ranges::any_of(heaps_, [&](const auto& heap) { return heap->Explains(release); }))
    return;
  Announce(errors_.Add(release, /*has_threads=*/known_.os.threads > 1));
}

void ProcessTracker::Note(const FinishedCall& call) {
  for (const auto& heap : heaps_) heap->OnCall(call);
}

void ProcessTracker::Note(const WatchRequest& request) {
  WatchedSite& site = context_.watched_site;
  site.NoteFailure(
      overflow_watchpoints_.Answer(request, site.Owns(context_.stacks.Frames(request.stack))));
}

void ProcessTracker::ReportDueErrors(uint64_t now_ns) {
  for (const auto& heap : heaps_) heap->ReportDueErrors(now_ns);
}

void ProcessTracker::OnTick() {
  for (const auto& heap : heaps_) heap->OnTick();
}

void ProcessTracker::Announce(const MemoryError* finding) {
  if (finding == nullptr || !context_.options.on_error) return;
  context_.stacks.Name(context_.timeouts.finding);
  if (!context_.options.suppressions.FindRule(*finding).empty()) return;
  Process process = known_;
  AddCoverage(process);
  context_.options.on_error(process, *finding);
}

void ProcessTracker::AddCoverage(Process& process) const {
  SetCoverage(process_, context_.options, process);
  process.dropped_events += DroppedEvents();
}

}  // namespace mlbpf
