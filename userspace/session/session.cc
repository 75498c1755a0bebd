#include "session/session.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "absl/time/clock.h"
#include "base/clock.h"
#include "session/surroundings.h"

namespace mlbpf {
namespace {

bool HasFindings(const Process& process) {
  return !process.errors.empty() || std::ranges::any_of(process.sites, [](const Site& site) {
    return site.verdicts && (*site.verdicts)[Verdict::kDefinitelyLost].blocks > 0;
  });
}

}  // namespace

absl::StatusOr<std::unique_ptr<Session>> Session::Create(SessionOptions options) {
  std::unique_ptr<Session> session(new Session(std::move(options)));
  ASSIGN_OR_RETURN(session->tracer_,
                   Tracer::Create(session->options_.capture, session->symbolizer_));
  session->instruments_.reset(
      new Instruments{session->options_, session->symbolizer_, *session->tracer_,
                      StackBook(session->tracer_->files(), session->symbolizer_),
                      session->options_.scan ? LeakScanner::Create()
                                             : absl::CancelledError("no scan was asked for"),
                      [self = session.get()] { self->HandleEvents(); }});
  return session;
}

absl::StatusOr<ProbedProcess*> Session::Add(pid_t pid) {
  Remove(pid);
  ASSIGN_OR_RETURN(std::unique_ptr<ProbedProcess> process, ProbedProcess::Create(*tracer_, pid));
  return (traced_[pid].process = std::move(process)).get();
}

ProbedProcess* Session::Find(pid_t pid) {
  const auto traced = traced_.find(pid);
  return traced == traced_.end() ? nullptr : traced->second.process.get();
}

void Session::BeginProgram(pid_t pid, bool from_first_instruction) {
  EndProgram(pid, {Moment::State::kReplaced});
  tracer_->records().Forget(std::exchange(to_forget_, {}));
  Traced& traced = traced_.at(pid);
  traced.process->BeginProgram(from_first_instruction);
  traced.program = std::make_unique<Program>(*instruments_, *traced.process, generations_[pid]++);
  traced.order = programs_begun_++;
  by_program_[traced.program->id()] = &traced;
}

void Session::EndProgram(pid_t pid, const Moment& moment) {
  Traced& traced = traced_.at(pid);
  if (traced.program == nullptr) return;
  Process process =
      traced.program->Describe(moment, options_.keep_blocks && options_.keep_blocks_of_ended);
  traced.process->Silence();
  NoteTrouble(process, traced.program->Trouble());
  by_program_.erase(traced.program->id());
  to_forget_.insert(traced.program->id());
  traced.program.reset();
  // One that was over before /proc could show it never had a probe, or even a name.
  if (!process.exe.empty() || asked_.contains(pid)) Keep(traced.order, std::move(process));
}

void Session::Remove(pid_t pid) {
  if (!traced_.contains(pid)) return;
  EndProgram(pid, {Moment::State::kGone});
  traced_.erase(pid);
  asked_.erase(pid);
}

void Session::AddUntraced(pid_t pid, const absl::Status& why) {
  const ProcessDir directory(pid);
  const absl::StatusOr<std::string> name = directory.Read("comm");
  if (!name.ok()) return;
  Keep(programs_begun_++, {.key = {pid, generations_[pid]++},
                           .command = std::string(absl::StripSuffix(*name, "\n")),
                           .exe = directory.ReadLink("exe").value_or(""),
                           .coverage = Coverage::kCounters,
                           .coverage_reason = std::string(why.message())});
}

void Session::Keep(uint64_t order, Process ended) {
  ended_.emplace(order, std::move(ended));
  if (ended_.size() <= options_.max_ended) return;
  const auto healthy =
      std::ranges::find_if(ended_, [](const auto& entry) { return !HasFindings(entry.second); });
  ended_.erase(healthy == ended_.end() ? ended_.begin() : healthy);
}

void Session::NoteTrouble(const Process& process, const absl::Status& trouble) {
  if (!asked_.contains(process.key.pid)) return;
  troubles_[process.key.pid] =
      trouble.ok()
          ? trouble
          : WithContext(trouble, absl::StrCat(process.command, " (pid ", process.key.pid, ")"));
}

absl::Status Session::Trouble() const {
  absl::Status first;
  for (const auto& [pid, trouble] : troubles_) first.Update(trouble);
  return first;
}

void Session::HandleEvents() {
  for (const Event& event : tracer_->events().Take()) Handle(event);
}

void Session::Handle(const Event& event) {
  StackBook& stacks = instruments_->stacks;
  if (const auto* change = std::get_if<ProcessChange>(&event.what)) {
    return changes_.push_back(*change);
  }
  // Such a stack is sent once for all processes.
  if (const auto* walked = std::get_if<WalkedStack>(&event.what)) {
    return stacks.Add(walked->id, walked->stack);
  }
  const auto entry = by_program_.find(event.program);
  if (entry == by_program_.end()) return;
  ProbedProcess& process = *entry->second->process;
  Program& program = *entry->second->program;
  if (const auto* copy = std::get_if<CopiedStack>(&event.what)) {
    stacks.Add(copy->id, process.Unwind(*copy));
  } else if (const auto* trace = std::get_if<TracedStack>(&event.what)) {
    stacks.Add(trace->id, process.Unwind(*trace));
  } else if (const auto* libraries = std::get_if<LoadedLibraries>(&event.what)) {
    process.NoteLibraries(*libraries);
  } else if (const auto* release = std::get_if<BadRelease>(&event.what)) {
    program.Note(*release);
  } else {
    program.Note(std::get<FinishedCall>(event.what));
  }
}

void Session::Tend() {
  HandleEvents();
  for (const auto& [id, traced] : by_program_) {
    traced->process->RecoverCode();
    traced->program->Settle(MonotonicNanos());
  }
  tracer_->records().Forget(std::exchange(to_forget_, {}));
}

Snapshot Session::TakeSnapshot(bool with_blocks) {
  std::map<uint64_t, Process> processes;
  for (auto& [order, ended] : ended_) {
    std::optional<std::vector<Block>> blocks = std::exchange(ended.blocks, std::nullopt);
    processes.emplace(order, ended).first->second.freed_blocks.clear();
    ended.blocks = std::move(blocks);
  }
  for (const auto& [id, traced] : by_program_) {
    processes.emplace(traced->order, traced->program->Describe({}, with_blocks));
  }
  return Assemble(std::move(processes));
}

Snapshot Session::Finish() {
  std::map<uint64_t, Process> processes = std::exchange(ended_, {});
  HandleEvents();
  for (const auto& [id, traced] : by_program_) {
    traced->program->Settle(UINT64_MAX);
    Process process = traced->program->Describe({}, options_.keep_blocks);
    NoteTrouble(process, traced->program->Trouble());
    processes.emplace(traced->order, std::move(process));
  }
  by_program_.clear();
  traced_.clear();
  return Assemble(std::move(processes));
}

Snapshot Session::Assemble(std::map<uint64_t, Process> processes) {
  Snapshot snapshot = {
      .number = ++snapshots_, .time = absl::Now(), .monotonic_ns = MonotonicNanos()};
  for (auto& [order, process] : processes) snapshot.processes.push_back(std::move(process));
  AddSurroundings(snapshot);
  growth_.Observe(snapshot);
  instruments_->stacks.Name();
  for (Process& process : snapshot.processes) options_.suppressions.Apply(process);
  return snapshot;
}

}  // namespace mlbpf
