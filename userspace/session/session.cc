#include "session/session.h"

#include <algorithm>
#include <csignal>

#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "absl/time/clock.h"
#include "analysis/outcome.h"
#include "base/clock.h"
#include "capture/processor.h"
#include "session/resource_check.h"
#include "session/surroundings.h"

namespace mlbpf {
namespace {

// A file that one short program has needed is likely to be needed by the next.
constexpr absl::Duration kFilesLinger = absl::Seconds(30);

// How long a service waits for other threads. On a slow machine each is longer in proportion.
constexpr absl::Duration kShortestSnapshotTimeout = absl::Milliseconds(300);
constexpr absl::Duration kSnapshotTimeout = absl::Milliseconds(1500);
constexpr absl::Duration kWholeSnapshotTimeout = absl::Seconds(10);  // A named or final one.
constexpr absl::Duration kFindingTimeout = absl::Seconds(1);
constexpr absl::Duration kFileTimeout = absl::Milliseconds(500);
constexpr absl::Duration kScanTimeLimit = absl::Minutes(5);
// What loading the BPF programs takes a server at most.
constexpr double kUsualLoadSeconds = 1;

std::vector<Process> InOrder(std::map<uint64_t, Process> processes) {
  std::vector<Process> list;
  for (auto& [order, process] : processes) list.push_back(std::move(process));
  return list;
}

}  // namespace

absl::StatusOr<std::unique_ptr<Session>> Session::Create(SessionOptions options,
                                                         std::shared_ptr<ElfReader> reader,
                                                         std::shared_ptr<Namer> namer) {
  // Only a scan on x86 can tell that a thread was not joined.
  if (options.scan && kOnX86) options.capture.heaps.push_back(ThreadHeap());
  std::unique_ptr<Session> session(
      new Session(std::move(options), std::move(reader), std::move(namer)));
  const double cpu_at_start = ThreadCpuSeconds();
  ASSIGN_OR_RETURN(session->tracer_, Tracer::Create(session->options_.capture, *session->reader_));
  session->slowness_ = std::max((ThreadCpuSeconds() - cpu_at_start) / kUsualLoadSeconds, 1.0);
  session->instruments_.reset(new Instruments{session->options_, *session->namer_,
                                              *session->tracer_, LeakScanner::Create(),
                                              [self = session.get()] { self->HandleEvents(); }});
  Instruments& instruments = *session->instruments_;
  session->releaser_.emplace(instruments.tracer, instruments.stacks, instruments.frame_namer);
  if (session->options_.is_service) {
    instruments.timeouts = {kSnapshotTimeout * session->slowness_,
                            kFindingTimeout * session->slowness_,
                            kScanTimeLimit * session->slowness_};
  }
  if (session->options_.capture.traces_kernel) {
    ASSIGN_OR_RETURN(session->kernel_, KernelProcess::Start(session->options_.capture));
  }
  return session;
}

Session::~Session() {
  if (options_.is_service) namer_->Cancel();
}

void Session::ReadFilesInBackground() {
  tracer_->files().ReadInBackground(kFileTimeout * slowness_);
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

// A service meets millions of pids. Once it forgets them, it goes on above all their generations.
ProcessKey Session::NewKey(pid_t pid) {
  constexpr size_t kPidsRemembered = 14'000;
  if (generations_.size() == kPidsRemembered) {
    for (const auto& [known, next] : std::exchange(generations_, {})) {
      first_generation_ = std::max(first_generation_, next);
    }
  }
  generations_.reserve(kPidsRemembered);
  return {pid, generations_.try_emplace(pid, first_generation_).first->second++};
}

void Session::Claim(SharedProbes& probes, const ProcessChange& start) {
  const auto parent = start.exe.empty() ? traced_.find(start.other) : traced_.end();
  const bool inherits = parent != traced_.end() && parent->second.program != nullptr;
  Traced& traced = traced_[start.pid];
  traced.process = ProbedProcess::Claim(*tracer_, probes, start,
                                        inherits ? parent->second.process.get() : nullptr);
  StartProgram(traced, NewKey(start.pid))
      .NameIfUnknown(start.name, inherits ? parent->second.program->exe() : start.exe);
}

Program& Session::BeginProgram(pid_t pid, bool from_first_instruction,
                               std::optional<ProcessKey> key) {
  EndProgram(pid, {Moment::State::kReplaced});
  tracer_->records().Forget(std::exchange(to_forget_, {}));
  Traced& traced = traced_.at(pid);
  traced.process->BeginProgram(from_first_instruction);
  return StartProgram(traced, key ? *key : NewKey(pid));
}

Program& Session::StartProgram(Traced& traced, ProcessKey key) {
  traced.program = std::make_unique<Program>(*instruments_, *traced.process, key);
  traced.order = programs_begun_++;
  by_program_[traced.program->id()] = &traced;
  return *traced.program;
}

void Session::EndProgram(pid_t pid, const Moment& moment) {
  Traced& traced = traced_.at(pid);
  if (traced.program == nullptr) return;
  Process process =
      traced.program->Describe(moment, options_.keep_blocks && options_.keep_blocks_of_ended);
  // What the user named is the program that the process ends with, and not a wrapper before it.
  process.chosen_by = WhoChose(moment.state == Moment::State::kReplaced ? 0 : pid);
  NoteTrouble(process, traced.program->Trouble());
  AbandonProgram(pid);
  // One that was over before /proc could show it never had a probe, or even a name.
  if (!process.exe.empty() || asked_.contains(pid)) Keep(traced.order, std::move(process));
}

void Session::AbandonProgram(pid_t pid) {
  Traced& traced = traced_.at(pid);
  if (traced.program == nullptr) return;
  traced.process->Silence();
  by_program_.erase(traced.program->id());
  to_forget_.insert(traced.program->id());
  traced.program.reset();
  for (const StackId id : std::exchange(traced.own_stacks, {})) instruments_->stacks.Forget(id);
}

void Session::Remove(pid_t pid, const Moment& moment) {
  if (!traced_.contains(pid)) return;
  EndProgram(pid, moment);
  traced_.erase(pid);
  asked_.erase(pid);
}

void Session::AddUntraced(pid_t pid, const absl::Status& why, const std::string& name) {
  const ProcessDir directory(pid);
  const std::string command = name.empty() ? directory.Read("comm").value_or("") : name;
  const ChosenBy chosen_by = WhoChose(pid);
  asked_.erase(pid);
  if (command.empty()) return;
  Process process = {.key = NewKey(pid),
                     .command = std::string(absl::StripSuffix(command, "\n")),
                     .coverage = Coverage::kCounters,
                     .coverage_reason = std::string(why.message()),
                     .chosen_by = chosen_by,
                     .trace_failed = true};
  ReadIdentity(directory, process);
  NoteTrouble(process, why);
  Keep(programs_begun_++, std::move(process));
}

void Session::ApplySuppressions(Process& ended) {
  if (ended.scanned) instruments_->stacks.Name(absl::ZeroDuration());
  options_.suppressions.Apply(ended);
}

void Session::Keep(uint64_t order, Process ended) {
  if (options_.max_ended != SIZE_MAX) ApplySuppressions(ended);
  ended_.emplace(order, std::move(ended));
  if (ended_.size() <= options_.max_ended) return;
  const auto healthy = std::ranges::find_if(
      ended_, [](const auto& entry) { return !OutcomeOf(entry.second).has_findings(); });
  ended_.erase(healthy == ended_.end() ? ended_.begin() : healthy);
}

ChosenBy Session::WhoChose(pid_t pid) const {
  if (asked_.contains(pid)) return ChosenBy::kUser;
  return of_whole_machine_ ? ChosenBy::kNobody : ChosenBy::kParent;
}

void Session::NoteTrouble(const Process& process, absl::Status trouble) {
  if (!process.trace_failed && !process.scan_failed) return;
  const Outcome outcome = OutcomeOf(process);
  if (outcome.check != Completeness::kFailed) return;
  if (trouble.ok()) trouble = absl::InternalError(outcome.reason);
  trouble_.Update(
      WithContext(trouble, absl::StrCat(process.command, " (pid ", process.key.pid, ")")));
}

absl::Status Session::Trouble() const { return failure_.ok() ? trouble_ : failure_; }

void Session::HandleEvents() {
  if (in_a_change_) return;
  for (Event& event : tracer_->events().Take()) {
    if (!held_back_.empty() ||
        (holds_events_ && std::holds_alternative<ProcessChange>(event.what))) {
      held_back_.push_back(std::move(event));
    } else {
      Handle(event);
    }
  }
}

void Session::HandleChanges(const std::function<void(const ProcessChange&)>& handle) {
  in_a_change_ = true;
  tracer_->records().ShareOneReading(true);
  for (; !held_back_.empty(); held_back_.pop_front()) {
    if (const auto* change = std::get_if<ProcessChange>(&held_back_.front().what)) {
      handle(*change);
    } else {
      Handle(held_back_.front());
    }
  }
  tracer_->records().ShareOneReading(false);
  in_a_change_ = false;
}

void Session::Handle(const Event& event) {
  StackBook& stacks = instruments_->stacks;
  if (const auto* change = std::get_if<ProcessChange>(&event.what)) {
    if (change->kind == ProcessChange::Kind::kExit && change->other == SIGTRAP) {
      NoteFatalTrap(change->pid);
    }
    return changes_.push_back(*change);
  }
  const auto entry = by_program_.find(event.program);
  // Such a stack is sent once for all processes, unless it passes through generated code.
  if (const auto* walked = std::get_if<WalkedStack>(&event.what)) {
    const bool is_own = std::ranges::count(walked->stack.frames, kNoModule, &RawFrame::module) > 0;
    if (is_own && entry == by_program_.end()) return;
    if (is_own) entry->second->own_stacks.push_back(walked->id);
    return stacks.Add(walked->id, walked->stack);
  }
  if (entry == by_program_.end()) return;
  ProbedProcess& process = *entry->second->process;
  Program& program = *entry->second->program;
  if (const auto* copy = std::get_if<CopiedStack>(&event.what)) {
    stacks.Add(copy->id, process.Unwind(*copy));
    entry->second->own_stacks.push_back(copy->id);
  } else if (const auto* trace = std::get_if<TracedStack>(&event.what)) {
    stacks.Add(trace->id, process.Unwind(*trace));
    entry->second->own_stacks.push_back(trace->id);
  } else if (const auto* libraries = std::get_if<LoadedLibraries>(&event.what)) {
    process.NoteLibraries(*libraries);
  } else if (const auto* release = std::get_if<BadRelease>(&event.what)) {
    program.Note(*release);
  } else if (const auto* overflow = std::get_if<Overflow>(&event.what)) {
    program.Note(*overflow);
  } else if (const auto* request = std::get_if<WatchRequest>(&event.what)) {
    program.Note(*request);
  } else if (const auto* write = std::get_if<RawWrite>(&event.what)) {
    on_write_(*write);
  } else {
    program.Note(std::get<FinishedCall>(event.what));
  }
}

void Session::NoteFatalTrap(pid_t pid) {
  ProbedProcess* process = Find(pid);
  if (const ObjectFile* file = process ? process->NoteFatalTrap() : nullptr) {
    options_.on_warning(absl::StrCat("pid ", pid,
                                     " died of SIGTRAP, perhaps in a copy of its code. ",
                                     file->path(), " gets no more probes"));
  }
}

void Session::Tend() {
  HandleEvents();
  for (const auto& [id, traced] : by_program_) {
    traced->process->RecoverCode();
    traced->program->Settle(MonotonicNanos());
    traced->program->CollectLateScan();
  }
  tracer_->records().Forget(std::exchange(to_forget_, {}));
  instruments_->frame_namer.Collect(absl::ZeroDuration());
  const bool is_short = tracer_->shortages().Note(CheckSpareDescriptors());
  ReleaseFiles(is_short || !shortages_.empty() ? absl::ZeroDuration() : kFilesLinger);
  LogShortages();
}

void Session::LogShortages() {
  const std::vector<std::string> before = std::exchange(shortages_, tracer_->shortages().Current());
  for (const std::string& cause : shortages_) {
    if (std::ranges::count(before, cause) == 0) {
      options_.on_warning("mlbpf is short of resources, so findings may be missing: " + cause);
    }
  }
  if (shortages_.empty() && !before.empty())
    options_.on_warning("mlbpf has enough resources again");
}

void Session::ReleaseFiles(absl::Duration unused_for) {
  // No event that is still to be handled may name a file that has been forgotten.
  HandleEvents();
  if (!held_back_.empty()) return;
  std::set<ModuleId> in_use;
  std::set<ModuleId> known;
  for (const auto& [pid, traced] : traced_) traced.process->AddFilesTo(in_use, known);
  if (shared_probes_ != nullptr) {
    shared_probes_->RemoveFromReplacedFiles(in_use);
    shared_probes_->AddFilesTo(in_use);
  }
  releaser_->CloseUnused(in_use, known, unused_for);
  releaser_->ForgetClosed(known);
}

void Session::SetSnapshotTimeout(absl::Duration timeout) {
  if (options_.is_service) instruments_->timeouts.snapshot = timeout * slowness_;
}

void Session::DescribeRunning(bool with_blocks, std::map<uint64_t, Process>& processes) {
  if (options_.is_service) {
    for (const auto& [id, traced] : by_program_) traced->program->StartScan(with_blocks);
    instruments_->stacks.StartNaming();
    for (const auto& [id, traced] : by_program_) traced->program->AwaitScan();
  }
  for (const auto& [id, traced] : by_program_) {
    Program& program = *traced->program;
    Process process =
        options_.is_service ? program.TakeScan(with_blocks) : program.Describe({}, with_blocks);
    process.chosen_by = WhoChose(process.key.pid);
    processes.emplace(traced->order, std::move(process));
  }
}

Snapshot Session::TakeSnapshot(bool with_blocks, absl::Duration interval) {
  SetSnapshotTimeout(with_blocks
                         ? kWholeSnapshotTimeout
                         : std::clamp(interval * 0.4, kShortestSnapshotTimeout, kSnapshotTimeout));
  std::map<uint64_t, Process> processes;
  if (!lister_) {
    for (auto& [order, ended] : ended_) {
      options_.suppressions.Apply(ended);
      std::optional<std::vector<Block>> blocks = std::exchange(ended.blocks, std::nullopt);
      processes.emplace(order, ended).first->second.freed_blocks.clear();
      ended.blocks = std::move(blocks);
    }
    DescribeRunning(with_blocks, processes);
  }
  Snapshot snapshot = Assemble(lister_ ? lister_(with_blocks) : InOrder(std::move(processes)));
  instruments_->has_new_loss = false;
  ReleaseFiles(absl::ZeroDuration());
  return snapshot;
}

Snapshot Session::Finish() {
  SetSnapshotTimeout(kWholeSnapshotTimeout);
  std::vector<Process> listed;
  if (lister_) {
    listed = lister_(options_.keep_blocks);
  } else {
    std::map<uint64_t, Process> processes = std::exchange(ended_, {});
    HandleEvents();
    for (const auto& [id, traced] : by_program_) traced->program->Settle(UINT64_MAX);
    DescribeRunning(options_.keep_blocks, processes);
    for (const auto& [id, traced] : by_program_) {
      NoteTrouble(processes.at(traced->order), traced->program->Trouble());
    }
    listed = InOrder(std::move(processes));
  }
  if (!listed.empty()) failure_.Update(CheckResourcesWereFound(*tracer_));
  if (trouble_.ok()) failure_.Update(instruments_->watched_site.Trouble());
  by_program_.clear();
  traced_.clear();
  return Assemble(std::move(listed));
}

Snapshot Session::Assemble(std::vector<Process> processes) {
  Snapshot snapshot = {.number = ++snapshots_,
                       .time = absl::Now(),
                       .monotonic_ns = MonotonicNanos(),
                       .boot_id = boot_id_,
                       .capture_id = capture_id_,
                       .of_whole_machine = of_whole_machine_,
                       .failure = std::string(failure_.message())};
  snapshot.processes = std::move(processes);
  AddSurroundings(snapshot);
  if (kernel_) snapshot.processes.push_back(kernel_->Describe());
  growth_.Observe(snapshot);
  instruments_->stacks.Name(instruments_->timeouts.snapshot);
  for (Process& process : snapshot.processes) {
    // A rule may yet match a name that is missing.
    for (Site& site : process.sites) {
      site.uncertain |= !options_.suppressions.empty() && Losses(site).blocks > 0 &&
                        instruments_->frame_namer.IsUnfinished(*site.stack);
    }
    instruments_->frame_namer.CopyUnfinishedStacks(process);
    options_.suppressions.Apply(process);
  }
  return snapshot;
}

}  // namespace mlbpf
