#include "collector/launch_probes.h"

namespace mlbpf {

void LaunchProbes::Prepare(CollectorOptions& options) {
  options.probes.holds_execs = true;
  // A scan must know which memory is the allocator's, because freed blocks keep stale pointers.
  if (options.scan) EnableHeap(kMmapHeap, options.probes, /*is_reported=*/false);
}

ProbedProcess* LaunchProbes::BeginProgram(pid_t pid, bool from_first_instruction, bool is_asked) {
  ProcessTable& table = collector_.processes();
  const absl::Status added =
      table.Find(pid) != nullptr ? absl::OkStatus() : table.Add(pid).status();
  if (is_asked) table.MarkAsked(pid);
  if (!added.ok()) {
    table.AddUntraced(pid, added);
    return nullptr;
  }
  table.BeginProgram(pid, from_first_instruction);
  return table.Find(pid);
}

void LaunchProbes::OnExec(pid_t pid, bool is_asked) {
  if (ProbedProcess* process = BeginProgram(pid, /*from_first_instruction=*/true, is_asked))
    process->Discover(/*held=*/true);
}

void LaunchProbes::OnFork(pid_t pid, pid_t parent) {
  ProbedProcess* process = BeginProgram(pid, /*from_first_instruction=*/false, /*is_asked=*/false);
  if (process == nullptr) return;
  if (const ProbedProcess* probed = FindProbes(parent)) process->InheritFrom(*probed);
  process->Discover(/*held=*/true);
}

void LaunchProbes::OnProgramEnd(pid_t pid, const ProcessState& state) {
  if (FindProbes(pid) != nullptr) collector_.processes().EndProgram(pid, state);
}

std::vector<ThreadState> LaunchProbes::ReadThread(pid_t pid, pid_t thread) {
  const auto& registers = collector_.context().registers;
  if (!registers.ok()) return {};
  return (*registers)
      ->Read(pid, thread, RegisterRefresh::kNothing)
      .value_or(std::vector<ThreadState>());
}

}  // namespace mlbpf
