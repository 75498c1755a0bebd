// Checks the processes of a Launcher without BPF, by a walk of each one's heap at its exit. That
// finds losses by type and size, but no stack and no bad free.
#pragma once

#include <sys/types.h>

#include <map>
#include <memory>
#include <set>
#include <string>
#include <vector>

#include "analysis/suppressions.h"
#include "collector/inspector.h"
#include "collector/launch_listener.h"
#include "collector/options.h"
#include "collector/process_keys.h"
#include "collector/snapshot_maker.h"
#include "model/snapshot.h"
#include "model/symbolizer.h"
#include "symbolizer/elf/elf_reader.h"
#include "target/register_reader.h"

namespace mlbpf {

// Reads all the registers of a thread that ptrace holds, and what /proc shows of any other.
class HeldRegisterReader final : public RegisterReader {
 public:
  absl::StatusOr<std::vector<ThreadState>> Read(pid_t pid, pid_t only_thread,
                                                RegisterRefresh refresh) override;
};

class ExitWalks final : public LaunchListener, public SnapshotMaker {
 public:
  // The reader and the symbolizer must outlive it.
  ExitWalks(const CollectorOptions& options, ElfReader& reader, Symbolizer& symbolizer);

  void OnExec(pid_t pid, bool is_asked) override;
  void OnFork(pid_t pid, pid_t parent) override;
  void OnProgramEnd(pid_t pid, const ProcessState& state) override;
  void OnGone(pid_t pid) override;
  void OnPrivilegedExec(pid_t pid, const std::string& program, bool is_asked) override;
  std::vector<ThreadState> ReadThread(pid_t pid, pid_t thread) override;

  void Tick() override {}
  bool CoversWholeMachine() const override { return false; }
  void SetSuppressions(Suppressions rules) override { suppressions_ = std::move(rules); }
  void RecallTrends(Snapshot /*earlier*/) override {}
  bool TakeNewLoss() override { return false; }
  Snapshot TakeSnapshot(bool with_blocks, absl::Duration interval) override;
  Snapshot Finish() override;

 private:
  // Each takes the process as it was known at its start.
  Process Walked(const Process& known, Process walked) const;
  static Process NotWalked(Process known, const std::string& why);
  void End(pid_t pid, Process process);

  Suppressions suppressions_;
  HeldRegisterReader registers_;
  Inspector inspector_;
  ProcessKeys keys_;
  const uint64_t trace_id_;
  int64_t snapshots_ = 0;
  // By the order of their starts.
  std::map<uint64_t, Process> processes_;
  uint64_t programs_begun_ = 0;
  std::map<pid_t, uint64_t> running_;
  std::set<pid_t> forks_of_threads_;  // Their parents had more than one thread.
};

}  // namespace mlbpf
