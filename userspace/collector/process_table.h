// The processes that carry probes, each with the tracker of its current program.
//
//   ASSIGN_OR_RETURN(ProbedProcess* process, table.Add(pid));
//   table.BeginProgram(pid, /*from_first_instruction=*/false);
//   process->Discover(/*held=*/false);
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "analysis/identity.h"
#include "base/status.h"
#include "collector/context.h"
#include "collector/ended_processes.h"
#include "collector/process_describer.h"
#include "collector/process_keys.h"
#include "collector/process_state.h"
#include "collector/process_tracker.h"
#include "heaps/runtime_stacks.h"
#include "model/snapshot.h"
#include "probes/events.h"
#include "probes/probed_process.h"
#include "probes/shared_probes.h"
#include "target/raw_stack.h"

namespace mlbpf {

class ProcessTable final : public ProcessDescriber {
 public:
  struct Entry {
    std::unique_ptr<ProbedProcess> process;
    std::unique_ptr<ProcessTracker>
        tracker;  // It is null between two programs, and after the exit.
    uint64_t order = 0;
    std::unique_ptr<RuntimeStacks> own_stacks;  // Of its program.
  };

  explicit ProcessTable(CollectorContext& context)
      : context_(context), ended_(context, {.all = context.options.max_ended}) {}

  absl::StatusOr<ProbedProcess*> Add(pid_t pid);
  // Adds a program that shared probes have been recording since it started.
  void AddFromSharedProbes(SharedProbes& probes, const ProcessChange& start);
  // Lists a process that cannot be traced, so that its absence is not taken for health.
  void AddUntraced(pid_t pid, const absl::Status& why, const std::string& name = "");
  // Follows a program's code without probes or a tracker, for the stacks of its page faults.
  absl::StatusOr<ProbedProcess*> AddStackSource(pid_t pid);
  void RemoveStackSource(ProgramId id);
  ProbedProcess* Find(pid_t pid);
  Entry* FindProgram(ProgramId id);
  ProcessKey NewKey(pid_t pid) { return keys_.Next(pid); }

  // Ends the process's earlier program, if it had one.
  ProcessTracker& BeginProgram(pid_t pid, bool from_first_instruction,
                               std::optional<ProcessKey> key = {});
  void EndProgram(pid_t pid, const ProcessState& state);
  // Ends it and keeps nothing of it.
  void AbandonProgram(pid_t pid);
  // Ends its program too.
  void Remove(pid_t pid, const ProcessState& state = {ProcessState::Kind::kGone});
  // Takes all probes off.
  void Clear();

  // Its processes are there because all are, and not because the user chose them.
  void CoverWholeMachine() { covers_whole_machine_ = true; }
  bool covers_whole_machine() const { return covers_whole_machine_; }
  // The user named this process, so it is a failure if it cannot be traced.
  void MarkAsked(pid_t pid) { asked_.insert(pid); }
  // This is of the first process whose check has failed, with a hint.
  const absl::Status& failure() const { return failure_; }

  void OnTick();
  void AddFilesTo(std::set<ModuleId>& in_use, std::set<ModuleId>& known) const;

  std::vector<Process> List(bool with_blocks) override;
  std::vector<Process> ListFinal(bool with_blocks) override;

 private:
  void DropStaleStacks();
  ProcessTracker& StartTracker(Entry& entry, ProcessKey key);
  ChosenBy WhoChose(pid_t pid) const;
  void NoteFailure(const Process& process, absl::Status why);
  std::vector<Process> AddRunning(std::map<uint64_t, Process> processes, bool with_blocks,
                                  bool is_final);

  CollectorContext& context_;
  std::map<pid_t, Entry> entries_;
  std::map<ProgramId, Entry*> by_program_;
  std::map<ProgramId, Entry> stack_sources_;
  ProcessKeys keys_;
  uint64_t programs_begun_ = 0;
  EndedProcesses ended_;
  std::set<ProgramId> to_forget_;  // Their records are still in the maps.
  std::set<pid_t> asked_;
  bool covers_whole_machine_ = false;
  absl::Status failure_;
  // These two are as they were when stale stacks were last dropped.
  size_t stacks_kept_ = 0;
  ProgramId first_newer_program_{};
};

}  // namespace mlbpf
