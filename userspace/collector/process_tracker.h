// Follows one program that a process runs, from its exec or fork, or from the attach, to its end.
// It hands the program's events to its heaps, and describes it for snapshots.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "base/status.h"
#include "collector/background_scan.h"
#include "collector/context.h"
#include "collector/coverage.h"
#include "collector/heap_read_job.h"
#include "collector/past_verdicts.h"
#include "collector/process_state.h"
#include "heaps/code_classifier.h"
#include "heaps/error_tracker.h"
#include "heaps/heap.h"
#include "heaps/runtime_stacks.h"
#include "model/memory_error.h"
#include "model/snapshot.h"
#include "model/stack.h"
#include "probes/events.h"
#include "probes/overflow_watchpoints.h"
#include "probes/probed_process.h"
#include "proc/process_dir.h"

namespace mlbpf {

enum class ScanMode {
  kIfAsked,
  kNotNow,
  // The probes on releases stay on for the first four passes. Later passes can only clear a block.
  kThenDetach,
};

class ProcessTracker {
 public:
  // The process must have begun this program, and must outlive the tracker.
  ProcessTracker(CollectorContext& context, ProbedProcess& process, RuntimeStacks& own_stacks,
                 ProcessKey key);

  ProgramId id() const { return id_; }
  const std::string& exe() const { return known_.exe; }
  // This is for a program that /proc no longer shows.
  void NameIfUnknown(const std::string& command, const std::string& exe);
  // Its errors are left out unless they are certain. Each new attach risks a doubtful one.
  void WantCertainty() { errors_.WantCertainty(); }
  absl::Status CheckTraced() const { return mlbpf::CheckTraced(process_, context_.options.probes); }

  void Note(const BadRelease& release);
  void Note(const FinishedCall& call);
  void Note(const Overflow& overflow) { Announce(errors_.Add(overflow)); }
  void Note(const WatchRequest& request);
  // Reports the errors that were held back until `now_ns`.
  void ReportDueErrors(uint64_t now_ns);
  void OnTick();

  // The rest is in process_description.cc.

  // Its frames get their names from the next StackTable::Name.
  Process Describe(const ProcessState& state, bool with_blocks,
                   ScanMode scanning = ScanMode::kIfAsked);
  // Starts describing the running program on another thread, unless that is under way already.
  void StartScan(bool with_blocks, ScanMode scanning = ScanMode::kIfAsked);
  const BackgroundScan& scan() const { return scan_; }
  void AwaitScan() const { scan_.Await(context_.options.waiter, context_.timeouts.snapshot); }
  // Gives the description that StartScan began if it is ready, and otherwise one with earlier
  // verdicts.
  Process TakeScan(bool with_blocks);
  // Keeps the verdicts of a scan that has ended since TakeScan gave it up.
  void CollectLateScan();
  // The address and the stack of each block that its last scan found lost.
  std::vector<std::pair<uint64_t, StackRef>> LostBlocks() const { return past_.LostBlocks(); }

 private:
  void Refresh(const ProcessDir& thread);
  void Announce(const MemoryError* finding);
  void AddCoverage(Process& process) const;
  int64_t DroppedEvents() const { return process_.dropped_events() + errors_.log().left_out(); }

  std::shared_ptr<HeapReadJob> Prepare(const ProcessState& state, bool with_blocks,
                                       ScanMode scanning);
  std::vector<StackId> Count(HeapReadJob& reading);
  void PrepareScan(const ProcessState& state, const std::vector<StackId>& stacks,
                   HeapReadJob& reading);
  void NoteOverflows(HeapReadJob& reading);
  Process Conclude(HeapReadJob& reading, bool with_blocks);

  CollectorContext& context_;
  ProbedProcess& process_;
  RuntimeStacks& own_stacks_;
  const ProgramId id_;
  const CodeClassifier code_;
  Process known_;  // This is what /proc showed last.
  const HeapContext heap_context_;
  std::vector<std::unique_ptr<Heap>> heaps_;
  ErrorTracker errors_;
  OverflowWatchpoints overflow_watchpoints_;
  BackgroundScan scan_;
  PastVerdicts past_;
  bool has_read_environment_ = false;
};

}  // namespace mlbpf
