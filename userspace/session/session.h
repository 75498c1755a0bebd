// The processes of one capture, and snapshots of them. A Driver says which processes those are.
//
//   ASSIGN_OR_RETURN(ProbedProcess* process, session.Add(pid));
//   session.BeginProgram(pid, /*from_first_instruction=*/false);
//   process->Discover(/*held=*/false);
//   Snapshot now = session.TakeSnapshot();
//
// One thread uses it.
#pragma once

#include <deque>
#include <map>
#include <memory>
#include <set>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "analysis/growth.h"
#include "base/random_id.h"
#include "proc/process_stat.h"
#include "session/file_releaser.h"
#include "session/kernel_process.h"
#include "session/program.h"

namespace mlbpf {

class Session {
 public:
  // Call it while this process has one thread.
  static absl::StatusOr<std::unique_ptr<Session>> Create(SessionOptions options,
                                                         std::shared_ptr<ElfReader> reader,
                                                         std::shared_ptr<Namer> namer);
  ~Session();

  Instruments& instruments() { return *instruments_; }

  absl::StatusOr<ProbedProcess*> Add(pid_t pid);
  ProbedProcess* Find(pid_t pid);
  // Files that carry these stay open.
  void UseSharedProbes(SharedProbes* probes) { shared_probes_ = probes; }
  // For a program that shared probes have been recording since it started.
  void Claim(SharedProbes& probes, const ProcessChange& start);
  ProcessKey NewKey(pid_t pid);
  // Ends the process's earlier program, if it had one.
  Program& BeginProgram(pid_t pid, bool from_first_instruction, std::optional<ProcessKey> key = {});
  void EndProgram(pid_t pid, const Moment& moment);
  // Ends it and keeps nothing of it.
  void AbandonProgram(pid_t pid);
  // Ends its program too.
  void Remove(pid_t pid, const Moment& moment = {Moment::State::kGone});
  // Lists a process that cannot be traced, so that its absence is not taken for health.
  void AddUntraced(pid_t pid, const absl::Status& why, const std::string& name = "");

  // Its processes are there because all are, and not because the user chose them.
  void CoverWholeMachine() { of_whole_machine_ = true; }
  // The user named this process, so it is a failure if it cannot be traced.
  void MarkAsked(pid_t pid) { asked_.insert(pid); }
  // Why the check that was asked for has failed, with a hint. Valid after Finish.
  absl::Status Trouble() const;
  // Applies the suppressions to a process that is kept after its end, without waiting for names.
  void ApplySuppressions(Process& ended);

  // Readable while events are waiting.
  int event_fd() const { return tracer_->events().fd(); }
  void HandleEvents();
  // The forks, execs and exits that HandleEvents has met.
  std::vector<ProcessChange> TakeChanges() { return std::exchange(changes_, {}); }
  bool HasChanges() const { return !changes_.empty() || !held_back_.empty(); }
  // From now on, events behind a fork, exec or exit wait until HandleChanges has dealt with it.
  void HoldEventsAtChanges() { holds_events_ = true; }
  void HandleChanges(const std::function<void(const ProcessChange&)>& handle);
  // Call it about once a second.
  void Tend();
  // Closes the files that no process has used for that long.
  void ReleaseFiles(absl::Duration unused_for);
  // From now on a process whose files are slow to read waits for its probes, and nothing else does.
  void ReadFilesInBackground();
  // Whether a scan that no snapshot waited for has found a new loss since the last call.
  bool TakeNewLoss() { return std::exchange(instruments_->has_new_loss, false); }

  // From now on snapshots hold what `list` gives, and not the programs that are being traced.
  using ProcessLister = std::function<std::vector<Process>(bool with_blocks)>;
  void ListProcessesWith(ProcessLister list) {
    lister_ = std::move(list);
    instruments_->programs_read_figures = false;
  }

  void OnWrite(std::function<void(const RawWrite&)> call) { on_write_ = std::move(call); }

  // From the next snapshot on.
  void SetSuppressions(Suppressions rules) { options_.suppressions = std::move(rules); }

  // A service keeps its wait for scans and names well within `interval`.
  Snapshot TakeSnapshot(bool with_blocks = false,
                        absl::Duration interval = absl::InfiniteDuration());
  // The final snapshot. The probes are off when it returns.
  Snapshot Finish();

 private:
  struct Traced {
    std::unique_ptr<ProbedProcess> process;
    std::unique_ptr<Program> program;  // Null between two programs, and after the exit.
    uint64_t order = 0;
    std::vector<StackId> own_stacks;  // Ids that hold only for its program.
  };

  Session(SessionOptions options, std::shared_ptr<ElfReader> reader, std::shared_ptr<Namer> namer)
      : options_(std::move(options)), reader_(std::move(reader)), namer_(std::move(namer)) {}

  Program& StartProgram(Traced& traced, ProcessKey key);
  void Handle(const Event& event);
  void NoteFatalTrap(pid_t pid);
  ChosenBy WhoChose(pid_t pid) const;
  void NoteTrouble(const Process& process, absl::Status trouble);
  void Keep(uint64_t order, Process ended);
  void SetSnapshotTimeout(absl::Duration timeout);
  void DescribeRunning(bool with_blocks, std::map<uint64_t, Process>& processes);
  Snapshot Assemble(std::vector<Process> processes);
  void LogShortages();

  SessionOptions options_;
  const std::shared_ptr<ElfReader> reader_;
  const std::shared_ptr<Namer> namer_;
  std::unique_ptr<Tracer> tracer_;
  std::unique_ptr<Instruments> instruments_;
  std::optional<FileReleaser> releaser_;
  SharedProbes* shared_probes_ = nullptr;
  double slowness_ = 1;  // How many times as long as on a server all work takes on this machine.
  std::vector<std::string> shortages_;
  std::unique_ptr<KernelProcess> kernel_;  // Only with --heap kernel.
  std::function<void(const RawWrite&)> on_write_;

  std::map<pid_t, Traced> traced_;
  std::map<ProgramId, Traced*> by_program_;
  absl::flat_hash_map<pid_t, uint32_t> generations_;
  uint32_t first_generation_ = 0;
  uint64_t programs_begun_ = 0;
  std::map<uint64_t, Process> ended_;  // In the order in which they began.
  std::set<ProgramId> to_forget_;
  std::vector<ProcessChange> changes_;
  bool holds_events_ = false;
  bool in_a_change_ = false;
  std::deque<Event> held_back_;
  ProcessLister lister_;
  std::set<pid_t> asked_;
  absl::Status failure_;  // Of the capture as a whole.
  absl::Status trouble_;  // Of the first process whose check failed.
  const std::string boot_id_ = ReadBootId().value_or("");
  const uint64_t capture_id_ = NewRandomId();
  bool of_whole_machine_ = false;
  int64_t snapshots_ = 0;
  GrowthTracker growth_;
};

}  // namespace mlbpf
