#include "session/follower.h"

#include <unistd.h>

#include <algorithm>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "base/clock.h"

namespace mlbpf {
namespace {

pid_t ParentOf(pid_t pid) {
  auto status = ProcessDir(pid).Status();
  pid_t parent = 0;
  return status.ok() && absl::SimpleAtoi((*status)["PPid"], &parent) ? parent : 0;
}

std::vector<pid_t> AllProcesses() { return ListProcesses().value_or(std::vector<pid_t>()); }

}  // namespace

absl::Status CheckAttachable(pid_t pid) {
  const std::string name = absl::StrCat("pid ", pid);
  auto status = ProcessDir(pid).Status();
  if (!status.ok()) {
    return WithHint(absl::NotFoundError("no process has " + name), "List processes with: ps -e");
  }
  if (const std::string& process = (*status)["Tgid"]; process != absl::StrCat(pid)) {
    return WithHint(absl::FailedPreconditionError(name + " is a thread of another process"),
                    "Trace all its threads with: mlbpf attach " + process);
  }
  if (pid == getpid()) return absl::FailedPreconditionError(name + " is mlbpf itself");
  if (!status->contains("VmSize") && (*status)["Threads"] == "1") {
    return WithHint(absl::FailedPreconditionError(name + ((*status)["State"].starts_with("Z")
                                                              ? " has already exited"
                                                              : " is a kernel thread")),
                    "List processes with: ps -e");
  }
  return absl::OkStatus();
}

absl::StatusOr<std::unique_ptr<Follower>> Follower::Start(Session& session, Selection selection) {
  ASSIGN_OR_RETURN(
      std::unique_ptr<Lifecycle> lifecycle,
      Lifecycle::Start(session.instruments().tracer.maps(), Lifecycle::Scope::kFamilies));
  lifecycle->AnnounceAll(selection.IsOpen());
  std::unique_ptr<Follower> follower(new Follower(session, selection, std::move(lifecycle)));
  for (const pid_t pid : selection.pids) {
    if (follower->serials_.contains(pid)) continue;
    RETURN_IF_ERROR(follower->Adopt(pid));
    session.MarkAsked(pid);
    follower->has_matched_ = true;
  }
  follower->AdoptMatches();
  follower->AdoptDescendants();
  follower->AwaitOwnCode();
  if (!follower->has_matched_ && !selection.wait && !selection.all) {
    return WithHint(absl::NotFoundError("no process has " + selection.Describe()),
                    "To wait for one, add --wait");
  }
  return follower;
}

bool IsMlbpfs(pid_t pid) { return pid == getpid() || ParentOf(pid) == getpid(); }

void Follower::AwaitOwnCode() {
  for (const auto& [pid, serial] : serials_) {
    ProbedProcess& process = *session_.Find(pid);
    if (process.sight().waiting.empty()) continue;
    absl::SleepFor(absl::Seconds(process.SecondsUntilOwnCode()));
    session_.HandleEvents();
    process.Discover(/*held=*/false);
  }
}

absl::Status Follower::Adopt(pid_t pid, const ProcessChange* start) {
  ASSIGN_OR_RETURN(ProbedProcess * process, session_.Add(pid));
  const absl::Status status = Restart(*process, start);
  if (!status.ok()) Drop(pid);
  return status;
}

// The kernel is told first, so that an exec from here on silences the probes.
absl::Status Follower::Restart(ProbedProcess& process, const ProcessChange* start) {
  const pid_t pid = process.pid();
  ASSIGN_OR_RETURN(serials_[pid], lifecycle_->Follow(pid, process.slot(), process.anchor(),
                                                     process.anchor_is_vital()));
  session_.BeginProgram(pid, /*from_first_instruction=*/false);
  if (start != nullptr && start->kind == ProcessChange::Kind::kFork) {
    const ProbedProcess* parent = session_.Find(start->other);
    if (parent != nullptr && !parent->ProgramIsOver()) process.InheritFrom(*parent);
  } else {
    // Nothing tells when an exec was that mlbpf has not seen.
    process.SetProgramStart(static_cast<double>(start ? start->time_ns : MonotonicNanos()) / 1e9);
  }
  process.Discover(/*held=*/false);
  return absl::OkStatus();
}

void Follower::TryToAdopt(pid_t pid, bool matched, const ProcessChange* start) {
  if (serials_.contains(pid) || refused_.contains(pid) || borrowing_.contains(pid)) return;
  if (IsMlbpfs(pid) || OldestLiveThread(pid) == 0) {
    return lifecycle_->Unfollow(pid, lifecycle_->SerialOf(pid));
  }
  const absl::Status status = Adopt(pid, start);
  if (matched && !selection_.all) session_.MarkAsked(pid);
  if (!status.ok()) {
    refused_.insert(pid);
    return session_.AddUntraced(pid, status);
  }
  if (!matched) return;
  has_matched_ = true;
  if (on_match_) on_match_(pid);
}

void Follower::AdoptMatches() {
  if (!selection_.IsOpen()) return;
  for (const pid_t pid : AllProcesses()) {
    if (!serials_.contains(pid) && selection_.Matches(ProcessDir(pid))) TryToAdopt(pid, true);
  }
}

void Follower::AdoptDescendants() {
  for (size_t before = 0; before != serials_.size();) {
    before = serials_.size();
    for (const pid_t pid : AllProcesses()) {
      if (!serials_.contains(pid) && serials_.contains(ParentOf(pid))) TryToAdopt(pid, false);
    }
  }
}

void Follower::Drop(pid_t pid, bool out_of_memory) {
  if (const auto entry = serials_.extract(pid)) lifecycle_->Unfollow(pid, entry.mapped());
  session_.Remove(pid, {.state = Moment::State::kGone, .out_of_memory = out_of_memory});
}

bool Follower::Advance() {
  for (const ProcessChange& change : session_.TakeChanges()) Handle(change);
  return false;
}

void Follower::Handle(const ProcessChange& change) {
  using Kind = ProcessChange::Kind;
  const pid_t pid = change.pid;
  // The news may be old: the pid can have gone to another process since.
  if (ProbedProcess* known = session_.Find(pid); known != nullptr && known->HasExited()) {
    Drop(pid, change.out_of_memory);
  }
  ProbedProcess* process = session_.Find(pid);
  if (change.kind != Kind::kAnchorExit) borrowing_.erase(pid);

  if (process == nullptr) {
    if (change.kind == Kind::kExit || change.kind == Kind::kAnchorExit) return;
    refused_.erase(pid);
    if (change.kind == Kind::kVfork) {
      borrowing_.insert(pid);
    } else if (change.serial != 0) {
      if (change.serial == lifecycle_->SerialOf(pid)) TryToAdopt(pid, false, &change);
    } else if (selection_.Matches(ProcessDir(pid))) {
      TryToAdopt(pid, true, &change);
    }
    return;
  }
  if (change.serial != serials_[pid]) return;
  if (change.kind == Kind::kExit) {
    Drop(pid, change.out_of_memory);
    if (!lifecycle_->sees_last_thread()) TryToAdopt(pid, false);
    return;
  }

  if (process->ProgramIsOver()) {
    const bool exec = change.kind != Kind::kAnchorExit;
    session_.EndProgram(pid, {exec ? Moment::State::kReplaced : Moment::State::kGone});
    if (change.kind != Kind::kExec || process->anchor_is_vital()) process->ResetAnchor();
    if (!Restart(*process, exec ? &change : nullptr).ok()) Drop(pid);
  } else if (change.kind == Kind::kAnchorExit && change.other == process->anchor()) {
    const pid_t survivor = OldestLiveThread(pid, change.other);
    if (survivor == 0) return;
    process->MoveAnchor(survivor);
    lifecycle_->Follow(pid, process->slot(), process->anchor(), process->anchor_is_vital())
        .IgnoreError();
  }
}

// Makes up for news that was dropped, and finds processes that were renamed or moved.
void Follower::Tend() {
  std::set<pid_t> exited;
  for (const auto& [pid, serial] : serials_) {
    if (session_.Find(pid)->HasExited()) exited.insert(pid);
  }
  // The news of those exits, which tells their cause, has been sent by now.
  session_.HandleEvents();
  Advance();
  for (const auto& [pid, serial] : std::map(serials_)) {
    ProbedProcess& process = *session_.Find(pid);
    if (process.HasExited()) {
      if (exited.contains(pid)) Drop(pid);
    } else if (process.ProgramIsOver()) {
      Handle({.kind = ProcessChange::Kind::kExecFromThread,
              .pid = pid,
              .serial = serial,
              .time_ns = MonotonicNanos()});
    } else if (process.sight().allocators.empty()) {
      process.Discover(/*held=*/false);
    }
  }
  const auto is_gone = [](pid_t pid) { return OldestLiveThread(pid) == 0; };
  std::erase_if(borrowing_, is_gone);
  std::erase_if(refused_, is_gone);
  AdoptMatches();
}

bool Follower::Done() const {
  // A unit that was waited for may well restart, or run one command after another.
  const bool endless =
      selection_.all ||
      (selection_.wait && (!selection_.units.empty() || !selection_.cgroups.empty()));
  return !endless && has_matched_ && serials_.empty() && !session_.HasChanges();
}

bool Follower::SeesNothing() const {
  return std::ranges::none_of(serials_, [&](const auto& entry) {
    const ProbedProcess& process = *session_.Find(entry.first);
    return process.HasProbes() || !process.sight().waiting.empty();
  });
}

}  // namespace mlbpf
