#include "collector/process_table.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "analysis/outcome.h"
#include "base/clock.h"
#include "collector/options.h"
#include "proc/identity.h"
#include "proc/process_dir.h"

namespace mlbpf {

absl::StatusOr<ProbedProcess*> ProcessTable::Add(pid_t pid) {
  Remove(pid);
  ASSIGN_OR_RETURN(std::unique_ptr<ProbedProcess> process,
                   ProbedProcess::Create(context_.engine, pid));
  return (entries_[pid].process = std::move(process)).get();
}

void ProcessTable::AddFromSharedProbes(SharedProbes& probes, const ProcessChange& start) {
  const auto parent = start.exe.empty() ? entries_.find(start.other) : entries_.end();
  const bool inherits = parent != entries_.end() && parent->second.tracker != nullptr;
  Entry& entry = entries_[start.pid];
  entry.process = ProbedProcess::FromSharedProbes(
      context_.engine, probes, start, inherits ? parent->second.process.get() : nullptr);
  StartTracker(entry, NewKey(start.pid))
      .NameIfUnknown(start.name, inherits ? parent->second.tracker->exe() : start.exe);
}

void ProcessTable::AddUntraced(pid_t pid, const absl::Status& why, const std::string& name) {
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
  NoteFailure(process, why);
  ended_.Keep(programs_begun_++, std::move(process));
}

absl::StatusOr<ProbedProcess*> ProcessTable::AddStackSource(pid_t pid) {
  ASSIGN_OR_RETURN(std::unique_ptr<ProbedProcess> process,
                   ProbedProcess::Create(context_.engine, pid));
  process->ExpectNoProbes();
  process->BeginProgram(/*from_first_instruction=*/false);
  Entry& entry = stack_sources_[process->program()];
  entry.own_stacks = std::make_unique<RuntimeStacks>(context_.engine, context_.stacks, *process);
  return (entry.process = std::move(process)).get();
}

void ProcessTable::RemoveStackSource(ProgramId id) { stack_sources_.erase(id); }

ProbedProcess* ProcessTable::Find(pid_t pid) {
  const auto entry = entries_.find(pid);
  return entry == entries_.end() ? nullptr : entry->second.process.get();
}

ProcessTable::Entry* ProcessTable::FindProgram(ProgramId id) {
  if (const auto source = stack_sources_.find(id); source != stack_sources_.end())
    return &source->second;
  const auto entry = by_program_.find(id);
  return entry == by_program_.end() ? nullptr : entry->second;
}

ProcessTracker& ProcessTable::BeginProgram(pid_t pid, bool from_first_instruction,
                                           std::optional<ProcessKey> key) {
  EndProgram(pid, {ProcessState::Kind::kReplaced});
  context_.engine.records().Forget(std::exchange(to_forget_, {}));
  Entry& entry = entries_.at(pid);
  entry.process->BeginProgram(from_first_instruction);
  return StartTracker(entry, key ? *key : NewKey(pid));
}

ProcessTracker& ProcessTable::StartTracker(Entry& entry, ProcessKey key) {
  entry.own_stacks =
      std::make_unique<RuntimeStacks>(context_.engine, context_.stacks, *entry.process);
  entry.tracker =
      std::make_unique<ProcessTracker>(context_, *entry.process, *entry.own_stacks, key);
  entry.order = programs_begun_++;
  by_program_[entry.tracker->id()] = &entry;
  return *entry.tracker;
}

void ProcessTable::EndProgram(pid_t pid, const ProcessState& state) {
  Entry& entry = entries_.at(pid);
  if (entry.tracker == nullptr) return;
  const CollectorOptions& options = context_.options;
  Process process =
      entry.tracker->Describe(state, options.keep_blocks && options.keep_blocks_of_ended);
  // What the user named is the program that the process ends with, and not a wrapper before it.
  process.chosen_by = WhoChose(state.kind == ProcessState::Kind::kReplaced ? 0 : pid);
  NoteFailure(process, entry.tracker->CheckTraced());
  AbandonProgram(pid);
  // One that was over before /proc could show it never had a probe, or even a name.
  if (!process.exe.empty() || asked_.contains(pid)) ended_.Keep(entry.order, std::move(process));
}

void ProcessTable::AbandonProgram(pid_t pid) {
  Entry& entry = entries_.at(pid);
  if (entry.tracker == nullptr) return;
  entry.process->Silence();
  by_program_.erase(entry.tracker->id());
  to_forget_.insert(entry.tracker->id());
  entry.tracker.reset();
  entry.own_stacks.reset();
}

void ProcessTable::Remove(pid_t pid, const ProcessState& state) {
  if (!entries_.contains(pid)) return;
  EndProgram(pid, state);
  entries_.erase(pid);
  asked_.erase(pid);
}

void ProcessTable::Clear() {
  by_program_.clear();
  entries_.clear();
}

ChosenBy ProcessTable::WhoChose(pid_t pid) const {
  if (asked_.contains(pid)) return ChosenBy::kUser;
  return covers_whole_machine_ ? ChosenBy::kNobody : ChosenBy::kParent;
}

void ProcessTable::NoteFailure(const Process& process, absl::Status why) {
  if (!process.trace_failed && !process.scan_failed) return;
  const Outcome outcome = OutcomeOf(process);
  if (outcome.check != Completeness::kFailed) return;
  if (why.ok()) why = absl::InternalError(outcome.reason);
  failure_.Update(WithContext(why, absl::StrCat(process.command, " (pid ", process.key.pid, ")")));
}

void ProcessTable::OnTick() {
  for (const auto& [id, entry] : by_program_) {
    entry->process->RecoverCode();
    entry->tracker->ReportDueErrors(MonotonicNanos());
    entry->tracker->CollectLateScan();
    entry->tracker->OnTick();
  }
  context_.engine.records().Forget(std::exchange(to_forget_, {}));
  if (context_.options.is_service) DropStaleStacks();
}

// During a build some compiler always has its file open, and each leaves new stacks behind.
void ProcessTable::DropStaleStacks() {
  constexpr size_t kLeastGrowth = 2048;
  stacks_kept_ = std::min(stacks_kept_, context_.stacks.size());
  if (context_.stacks.size() < stacks_kept_ + std::max(kLeastGrowth, stacks_kept_ / 4)) return;
  if (!context_.engine.maps().ForgetSentStacks().ok()) return;
  std::set<ModuleId> modules;
  const auto add_if_older = [&](const Entry& entry) {
    if (entry.process->program() < first_newer_program_)
      entry.process->AddFilesTo(modules, modules);
  };
  for (const auto& [pid, entry] : entries_) add_if_older(entry);
  for (const auto& [id, entry] : stack_sources_) add_if_older(entry);
  context_.stacks.DropStale(modules);
  stacks_kept_ = context_.stacks.size();
  first_newer_program_ = context_.engine.NewProgramId();
}

void ProcessTable::AddFilesTo(std::set<ModuleId>& in_use, std::set<ModuleId>& known) const {
  for (const auto& [pid, entry] : entries_) entry.process->AddFilesTo(in_use, known);
  for (const auto& [id, entry] : stack_sources_) entry.process->AddFilesTo(in_use, known);
}

std::vector<Process> ProcessTable::List(bool with_blocks) {
  return AddRunning(ended_.List(), with_blocks, /*is_final=*/false);
}

std::vector<Process> ProcessTable::ListFinal(bool with_blocks) {
  context_.dispatch_events();
  for (const auto& [id, entry] : by_program_) entry->tracker->ReportDueErrors(UINT64_MAX);
  return AddRunning(ended_.TakeAll(), with_blocks, /*is_final=*/true);
}

std::vector<Process> ProcessTable::AddRunning(std::map<uint64_t, Process> processes,
                                              bool with_blocks, bool is_final) {
  const bool in_background = context_.options.is_service;
  if (in_background) {
    for (const auto& [id, entry] : by_program_) entry->tracker->StartScan(with_blocks);
    context_.stacks.StartNaming();
    for (const auto& [id, entry] : by_program_) entry->tracker->AwaitScan();
  }
  for (const auto& [id, entry] : by_program_) {
    ProcessTracker& tracker = *entry->tracker;
    Process process =
        in_background ? tracker.TakeScan(with_blocks) : tracker.Describe({}, with_blocks);
    process.chosen_by = WhoChose(process.key.pid);
    if (is_final) NoteFailure(process, tracker.CheckTraced());
    processes.emplace(entry->order, std::move(process));
  }
  std::vector<Process> list;
  for (auto& [order, process] : processes) list.push_back(std::move(process));
  return list;
}

}  // namespace mlbpf
