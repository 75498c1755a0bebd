#include "collector/attacher.h"

#include <unistd.h>

#include <algorithm>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "base/clock.h"
#include "proc/identity.h"

namespace mlbpf {
namespace {

std::vector<pid_t> AllProcesses() { return ListProcesses().value_or(std::vector<pid_t>()); }

}  // namespace

absl::StatusOr<std::unique_ptr<Attacher>> Attacher::Start(Collector& collector,
                                                          Selection selection) {
  ASSIGN_OR_RETURN(
      std::unique_ptr<ProcessEvents> process_events,
      ProcessEvents::Start(collector.context().engine.maps(), ProcessEvents::Scope::kFamilies));
  process_events->AnnounceAll(selection.IsOpen());
  std::unique_ptr<Attacher> attacher(new Attacher(collector, selection, std::move(process_events)));
  for (const pid_t pid : selection.pids) {
    if (attacher->serials_.contains(pid)) continue;
    RETURN_IF_ERROR(attacher->Adopt(pid));
    collector.processes().MarkAsked(pid);
    attacher->has_matched_ = true;
  }
  attacher->AdoptMatches();
  attacher->AdoptDescendants();
  attacher->AwaitOwnCode();
  if (!attacher->has_matched_) RETURN_IF_ERROR(selection.CheckMayBeEmpty());
  return attacher;
}

void Attacher::AwaitOwnCode() {
  for (const auto& [pid, serial] : serials_) {
    ProbedProcess& process = *collector_.processes().Find(pid);
    if (process.coverage().waiting.empty()) continue;
    absl::SleepFor(absl::Seconds(process.SecondsUntilOwnCode()));
    collector_.events().Dispatch();
    process.Discover(/*held=*/false);
  }
}

absl::Status Attacher::Adopt(pid_t pid, const ProcessChange* start) {
  ASSIGN_OR_RETURN(ProbedProcess * process, collector_.processes().Add(pid));
  const absl::Status status = Restart(*process, start);
  if (!status.ok()) Drop(pid);
  return status;
}

// The kernel is told first, so that an exec from here on silences the probes.
absl::Status Attacher::Restart(ProbedProcess& process, const ProcessChange* start) {
  const pid_t pid = process.pid();
  ASSIGN_OR_RETURN(serials_[pid], process_events_->Follow(pid, process.slot(), process.anchor(),
                                                          process.anchor_is_required()));
  collector_.processes().BeginProgram(pid, /*from_first_instruction=*/false);
  if (start != nullptr && start->kind == ProcessChange::Kind::kFork) {
    const ProbedProcess* parent = collector_.processes().Find(start->other);
    if (parent != nullptr && !parent->ProgramIsOver()) process.InheritFrom(*parent);
  } else {
    // Nothing tells when an exec was that mlbpf has not seen.
    process.SetProgramStart(static_cast<double>(start ? start->time_ns : MonotonicNanos()) / 1e9);
  }
  process.Discover(/*held=*/false);
  return absl::OkStatus();
}

void Attacher::TryToAdopt(pid_t pid, bool matched, const ProcessChange* start) {
  if (serials_.contains(pid) || refused_.contains(pid) || borrowing_.contains(pid)) return;
  if (IsOwnProcess(pid) || OldestLiveThread(pid) == 0) {
    return process_events_->Unfollow(pid, process_events_->SerialOf(pid));
  }
  const absl::Status status = Adopt(pid, start);
  if (matched && !selection_.all) collector_.processes().MarkAsked(pid);
  if (!status.ok()) {
    refused_.insert(pid);
    return collector_.processes().AddUntraced(pid, status);
  }
  if (!matched) return;
  has_matched_ = true;
  if (on_match_) on_match_(pid);
}

void Attacher::AdoptMatches() {
  if (!selection_.IsOpen()) return;
  for (const pid_t pid : AllProcesses()) {
    if (!serials_.contains(pid) && selection_.Matches(ProcessDir(pid))) TryToAdopt(pid, true);
  }
}

void Attacher::AdoptDescendants() {
  for (size_t before = 0; before != serials_.size();) {
    before = serials_.size();
    for (const pid_t pid : AllProcesses()) {
      if (!serials_.contains(pid) && serials_.contains(ParentOf(pid))) TryToAdopt(pid, false);
    }
  }
}

void Attacher::Drop(pid_t pid, bool out_of_memory) {
  if (const auto entry = serials_.extract(pid)) process_events_->Unfollow(pid, entry.mapped());
  collector_.processes().Remove(
      pid, {.kind = ProcessState::Kind::kGone, .out_of_memory = out_of_memory});
}

bool Attacher::Advance() {
  for (const ProcessChange& change : collector_.events().TakeChanges()) Handle(change);
  return false;
}

void Attacher::Handle(const ProcessChange& change) {
  using Kind = ProcessChange::Kind;
  const pid_t pid = change.pid;
  // The event may be old: the pid can have gone to another process since.
  if (ProbedProcess* known = collector_.processes().Find(pid);
      known != nullptr && known->HasExited()) {
    Drop(pid, change.out_of_memory);
  }
  ProbedProcess* process = collector_.processes().Find(pid);
  if (change.kind != Kind::kAnchorExit) borrowing_.erase(pid);

  if (process == nullptr) {
    if (change.kind == Kind::kExit || change.kind == Kind::kAnchorExit) return;
    refused_.erase(pid);
    if (change.kind == Kind::kVfork) {
      borrowing_.insert(pid);
    } else if (change.serial != 0) {
      if (change.serial == process_events_->SerialOf(pid)) TryToAdopt(pid, false, &change);
    } else if (selection_.Matches(ProcessDir(pid))) {
      TryToAdopt(pid, true, &change);
    }
    return;
  }
  if (change.serial != serials_[pid]) return;
  if (change.kind == Kind::kExit) {
    Drop(pid, change.out_of_memory);
    if (!process_events_->sees_last_thread()) TryToAdopt(pid, false);
    return;
  }

  if (process->ProgramIsOver()) {
    const bool exec = change.kind != Kind::kAnchorExit;
    collector_.processes().EndProgram(
        pid, {exec ? ProcessState::Kind::kReplaced : ProcessState::Kind::kGone});
    if (change.kind != Kind::kExec || process->anchor_is_required()) process->ResetAnchor();
    if (!Restart(*process, exec ? &change : nullptr).ok()) Drop(pid);
  } else if (change.kind == Kind::kAnchorExit && change.other == process->anchor()) {
    const pid_t survivor = OldestLiveThread(pid, change.other);
    if (survivor == 0) return;
    process->MoveAnchor(survivor);
    process_events_->Follow(pid, process->slot(), process->anchor(), process->anchor_is_required())
        .IgnoreError();
  }
}

// Makes up for events that were dropped, and finds processes that were renamed or moved.
void Attacher::OnTick() {
  std::set<pid_t> exited;
  for (const auto& [pid, serial] : serials_) {
    if (collector_.processes().Find(pid)->HasExited()) exited.insert(pid);
  }
  // Their exit events, which give the cause, have been sent by now.
  collector_.events().Dispatch();
  Advance();
  for (const auto& [pid, serial] : std::map(serials_)) {
    ProbedProcess& process = *collector_.processes().Find(pid);
    if (process.HasExited()) {
      if (exited.contains(pid)) Drop(pid);
    } else if (process.ProgramIsOver()) {
      Handle({.kind = ProcessChange::Kind::kExecFromThread,
              .pid = pid,
              .serial = serial,
              .time_ns = MonotonicNanos()});
    } else if (process.coverage().allocators.empty()) {
      process.Discover(/*held=*/false);
    }
  }
  const auto is_gone = [](pid_t pid) { return OldestLiveThread(pid) == 0; };
  std::erase_if(borrowing_, is_gone);
  std::erase_if(refused_, is_gone);
  AdoptMatches();
}

bool Attacher::Done() const {
  return !selection_.IsEndless() && has_matched_ && serials_.empty() &&
         !collector_.events().HasChanges();
}

bool Attacher::SeesNothing() const {
  return std::ranges::none_of(serials_, [&](const auto& entry) {
    const ProbedProcess& process = *collector_.processes().Find(entry.first);
    return process.HasProbes() || !process.coverage().waiting.empty() ||
           collector_.context().engine.options().faults == Faults::kAll;
  });
}

}  // namespace mlbpf
