// One program that a process runs, from its exec or fork, or from the attach, to its end.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "capture/probed_process.h"
#include "capture/watched_ends.h"
#include "session/code_facts.h"
#include "session/descriptor_ledger.h"
#include "session/error_log.h"
#include "session/heap_reading.h"
#include "session/instruments.h"
#include "session/mapping_ledger.h"
#include "session/past_verdicts.h"
#include "session/thread_ledger.h"

namespace mlbpf {

// In what state a program is when it is described.
struct Moment {
  enum class State {
    kRunning,
    kExiting,  // Its last thread is held, with the memory still there.
    kGone,
    kReplaced,  // By an exec.
  };
  State state = State::kRunning;
  pid_t last_thread = 0;
  std::vector<ThreadState> killed_threads;
  bool out_of_memory = false;
};

enum class Scanning {
  kIfAsked,
  kNotNow,
  // The probes on releases stay on for the first four passes. Later passes can only clear a block.
  kThenDetach,
};

// Sets the command, executable and start time as `thread` shows them. False if it has gone.
bool ReadIdentity(const ProcessDir& thread, Process& process);

class Program {
 public:
  // The process must have begun this program, and must outlive it.
  Program(Instruments& instruments, ProbedProcess& process, ProcessKey key);
  ~Program();

  ProgramId id() const { return id_; }

  const std::string& exe() const { return known_.exe; }
  // For a program that /proc no longer shows.
  void NameIfUnknown(const std::string& command, const std::string& exe);
  // Its errors are left out unless they are certain. Each new attach risks a doubtful one.
  void WantCertainty() { wants_certainty_ = true; }

  void Note(const BadRelease& release);
  void Note(const FinishedCall& call);
  void Note(const Overflow& overflow);
  void Note(const WatchRequest& request);
  // Reports the errors that were held back until `now_ns`.
  void Settle(uint64_t now_ns);

  // Its frames get their names from the next StackBook::Name.
  Process Describe(const Moment& moment, bool with_blocks, Scanning scanning = Scanning::kIfAsked);

  // Starts describing the running program on another thread, unless that is under way already.
  void StartScan(bool with_blocks, Scanning scanning = Scanning::kIfAsked);
  bool HasScan() const { return scan_.has_value(); }
  bool IsScanning() const { return scan_ && !IsReady(scan_->done); }
  // Waits for as long as a snapshot may, unless the last scan took longer than that.
  void AwaitScan() const;
  // The description that StartScan began, if it is ready. Otherwise one with earlier verdicts.
  Process TakeScan(bool with_blocks);
  // Keeps the verdicts of a scan that has ended since TakeScan gave it up.
  void CollectLateScan();
  // Of the last scan that has ended.
  double ScanCpuSeconds() const {
    return scan_ && !IsScanning() ? scan_->reading->cpu_seconds : scan_cpu_seconds_;
  }

  // Why it is not traced as asked.
  absl::Status Trouble() const;

 private:
  void Refresh(const ProcessDir& thread);
  void Announce(const Finding* finding);
  std::string FindBlindSpot();
  void SetCoverage(Process& process) const;

  // In program_description.cc.
  std::shared_ptr<HeapReading> Prepare(const Moment& moment, bool with_blocks, Scanning scanning);
  std::vector<StackId> Count(HeapReading& reading);
  void PrepareScan(const Moment& moment, const std::vector<StackId>& stacks, HeapReading& reading);
  void NoteOverflows(HeapReading& reading);
  Process Conclude(HeapReading& reading, bool with_blocks);

  Instruments& instruments_;
  ProbedProcess& process_;
  const ProgramId id_;
  const CodeFacts code_;
  Process known_;  // What /proc showed last.
  ErrorLog errors_;
  WatchedEnds watched_ends_;
  bool wants_certainty_ = false;
  std::optional<MappingLedger> mappings_;
  std::optional<DescriptorLedger> descriptors_;
  ThreadLedger threads_;
  std::optional<bool> has_slices_off_;  // GLib's. It is read only where it matters.
  PastVerdicts past_;

  struct BackgroundScan {
    std::shared_ptr<HeapReading> reading;
    std::future<void> done;
    absl::Duration started;
    bool is_late = false;
  };
  std::optional<BackgroundScan> scan_;
  absl::Duration scan_elapsed_;
  double scan_cpu_seconds_ = 0;
};

}  // namespace mlbpf
