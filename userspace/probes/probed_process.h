// Keeps the probes and the code map of one process in step with it, through dlopen, exec and the
// exit of the thread that the links are tied to.
//
//   process.BeginProgram(/*from_first_instruction=*/true);   // at each exec
//   process.Discover(/*held=*/true);                         // whenever code may have been mapped
#pragma once

#include <sys/types.h>

#include <algorithm>
#include <map>
#include <memory>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "probes/copied_breakpoints.h"
#include "probes/probe_engine.h"
#include "probes/probe_set.h"
#include "probes/shared_probes.h"
#include "probes/user_unwinder.h"
#include "runtimes/python.h"
#include "target/code_map.h"

namespace mlbpf {

// What the probes can tell about the current program.
struct TraceCoverage {
  std::vector<std::string> allocators;
  bool every_block = false;  // Of the malloc heap, dropped events aside.
  std::vector<std::string> limits;
  std::vector<std::string> failures;
  uint64_t armed_ns = 0;
  uint64_t gap_ended_ns = 0;      // When probes last went back on a library that was loaded again.
  bool lacked_resources = false;  // One of the failures may pass.
  std::string waiting;            // Why some probes are not on yet.
  absl::Status refusal;           // Why it is not traced at all, and its records say nothing.
};

// The time for which one program's probes record. Any thread may use it while the tracer lives.
class Epoch {
 public:
  Epoch(ProbeEngine& engine, uint32_t slot, uint32_t number)
      : engine_(engine), slot_(slot), number_(number) {}

  bool IsOver() const { return Shared(engine_.maps().process(slot_).epoch) != number_; }
  // Silences the probes and closes their links.
  void End() const;

 private:
  ProbeEngine& engine_;
  uint32_t slot_;
  uint32_t number_;
};

struct Traps {
  uint64_t all = 0;
  uint64_t stepped = 0;  // Of those.
};

// Clears a slot for a new program.
void PrepareSlot(ProbeEngine& engine, abi::Process& slot, bool from_first_instruction);

class ProbedProcess {
 public:
  // Attaches nothing yet.
  static absl::StatusOr<std::unique_ptr<ProbedProcess>> Create(ProbeEngine& engine, pid_t pid);
  // For a program that `shared` has been recording since its fork or exec. It needs no
  // BeginProgram.
  static std::unique_ptr<ProbedProcess> FromSharedProbes(ProbeEngine& engine, SharedProbes& shared,
                                                         const ProcessChange& start,
                                                         const ProbedProcess* parent);
  ~ProbedProcess();

  // It gets no links of its own.
  void RelyOn(SharedProbes& shared) { shared_probes_ = &shared; }

  pid_t pid() const { return pid_; }
  uint32_t slot() const { return slot_; }
  bool HasExited() const;

  // A thread that lives, so that its /proc entries show the memory.
  pid_t anchor() const { return probes_->anchor(); }
  // Whether the probes come off when that thread exits.
  bool anchor_is_required() const { return probes_->method() == LinkMethod::kPerf; }
  // Ties the links to `thread`, without a gap if the old ones still work.
  void MoveAnchor(pid_t thread);
  // Drops the links and ties the next to the oldest thread that lives.
  void ResetAnchor();

  // Starts new records, and stops recording until Discover has found the allocator.
  void BeginProgram(bool from_first_instruction);
  // For an exec that is later than the start of the process. It is on the monotonic clock.
  void SetProgramStart(double seconds) { program_start_ = std::max(program_start_, seconds); }
  // For a forked child, before Discover. It has its parent's breakpoints, so waiting would not keep
  // them from it.
  void InheritFrom(const ProbedProcess& parent);
  // How much longer the executable's own code must be left alone.
  double SecondsUntilOwnCode() const;
  Epoch epoch() const { return {engine_, slot_, epoch_}; }
  // The kernel has silenced the probes since then, at an exec or a required anchor's exit.
  bool ProgramIsOver() const;
  void Silence();

  // For a budget. The probes fall silent and come off when the traps, each single-stepped one
  // counted with its weight, pass the limit. 0 is no limit.
  Traps traps() const { return {Shared(shared_.traps), Shared(shared_.stepped_traps)}; }
  void LimitTraps(uint64_t limit);
  bool PassedLimit() const { return Shared(shared_.trap_limit) == abi::kLimitPassed; }
  // These three come before Discover.
  // A proving window first records, then sees only releases, and then nothing.
  void ExpectProvingWindow() { probes_->SetParts({PlanPart::kOthers, PlanPart::kReleases}); }
  // An aimed window records the latest allocation of those sizes at each address.
  void ExpectAimedWindow(std::span<const abi::SizeRange> aims);
  // It gets no probes. Its code is still followed, so that the stacks of its faults can be walked.
  void ExpectNoProbes() { wants_probes_ = false; }
  void StopRecording();
  void Detach();
  // Whether every call that could change a block's guard is being seen.
  bool SeesEveryCall() const { return !Shared(shared_.releases_only) && !ProgramIsOver(); }

  // `held`: the process is stopped, and has run none of the code that is new. False if /proc
  // could not tell.
  bool Discover(bool held);
  void NoteLibraries(const LoadedLibraries& list);
  // Puts on the probes that had to wait, and catches up if an unload event was dropped. Call
  // it about once a second, after the events.
  void RecoverCode();
  // Adds the files that must stay open, and those that its stacks may pass through.
  void AddFilesTo(std::set<ModuleId>& in_use, std::set<ModuleId>& known) const;

  // Whether it has had probes on a library that it may unload, overwrite and load again.
  bool HasPlugins() const { return has_plugins_; }
  bool HasUnloadedSince() const { return Shared(shared_.unloads) != unloads_; }
  // Waits until the probes of files that it has unmapped are off.
  void AwaitRemovedProbes();

  // Only where the process is held. These put the original code back in a copy that it has made,
  // and stop tracing what lies in that code.
  void RestoreMovedCode(pid_t thread);
  // True if the trap was a copied breakpoint's, so that the thread can go on at `address`.
  bool RestoreCodeAt(pid_t thread, uint64_t address);
  // It has died of SIGTRAP. The result is its executable if that carried probes, or null.
  const ObjectFile* NoteFatalTrap();
  // Takes its breakpoints out of the children that it has forked.
  absl::Status ClearChildren() { return probes_->ClearInherited(); }

  // A vfork child works on this process's heap until it execs or exits.
  void LendTo(pid_t child);
  void TakeBackFrom(pid_t child) { lent_.erase(child); }

  RawStack Unwind(const CopiedStack& copy);
  RawStack Unwind(const FramePointerStack& trace);

  ProgramId program() const { return ProgramId{shared_.id}; }
  int word_size() const { return static_cast<int>(shared_.word_size); }
  int64_t dropped_events() const { return Shared(shared_.dropped); }
  int64_t peak_bytes() const { return Shared(shared_.peak_bytes); }
  size_t CountProbes() const;
  bool HasProbes() const { return CountProbes() != 0; }
  const TraceCoverage& coverage() const { return coverage_; }
  const CodeMap& code() const { return *code_; }
  // One of model/runtime.h, or empty.
  const std::string& runtime() const { return runtime_; }
  const absl::StatusOr<PythonBuild>& python() const { return python_; }

 private:
  ProbedProcess(ProbeEngine& engine, pid_t pid, Fd pidfd, uint32_t slot);

  void Adopt(std::vector<LoadedCode> code, bool held);
  void Publish();
  void PublishRuntime();
  bool LearnAddress(uint64_t pc);

  // In probed_files.cc.
  using FilePlans = std::vector<std::pair<const LoadedCode*, const ProbePlan*>>;
  // True if the loader is among them.
  bool ProbeNewFiles(bool held);
  FilePlans NewPlans() const;
  void GuardExecutable(bool held, FilePlans& plans);
  void Probe(const LoadedCode& loaded, const ProbePlan& plan, bool held);
  absl::Status Attach(ObjectFile& file, const ProbePlan& plan);
  void RemoveUnmappedFiles();
  bool RemoveProbes(const ObjectFile* file);
  bool IsProbed(const ObjectFile& file) const;
  void KeepOff(ObjectFile& file, const std::string& why);
  void Refuse(absl::Status why);
  void Wait(std::string why);
  void AddLimit(const std::string& limit);
  void MissCalls();

  ProbeEngine& engine_;
  const pid_t pid_;
  const Fd pidfd_;
  const uint32_t slot_;
  abi::Process& shared_;
  std::unique_ptr<ProbeSet> probes_;
  std::map<pid_t, std::unique_ptr<ProbeSet>> lent_;
  SharedProbes* shared_probes_ = nullptr;
  bool wants_probes_ = true;
  uint64_t started_ns_ = 0;  // The program began no earlier. Only with shared probes.

  // Of the current program.
  uint32_t epoch_ = 0;
  uint32_t unloads_ = 0;  // How many the code map reflects.
  uint32_t unloads_at_recovery_ = 0;
  uint64_t traps_at_recovery_ = 0;
  bool from_first_instruction_ = false;
  std::unique_ptr<CodeMap> code_;
  std::string runtime_;
  absl::StatusOr<PythonBuild> python_ = absl::NotFoundError("");
  double program_start_ = 0;
  bool has_started_up_ = false;  // The loader has listed the libraries that it needs.
  bool has_plugins_ = false;
  bool knows_pairings_ = true;  // Every operator new and delete is probed.
  bool has_removed_probes_ = false;
  std::map<const ProbePlan*, ObjectFile*> probed_;
  std::set<ModuleId> kept_off_;
  std::set<std::string> unloaded_heaps_;  // The paths of their files.
  CopiedBreakpoints copies_;
  std::set<uint64_t> unmapped_;
  TraceCoverage coverage_;
};

}  // namespace mlbpf
