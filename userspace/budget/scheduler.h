// Decides which processes carry probes, and for how long. It reads no clock and touches no process:
// time and observations go in, and actions come out. Times are in seconds.
//
// Each process earns time for traps. One that stays within that is traced all the time, if a slot
// is free. One that overdraws it is busy. It loses its probes at that moment, and while it grows it
// gets a window whenever it has saved enough for one. An aimed window only records allocations, for
// a walk to judge. A proving window sees releases too, and lasts for a scan.
//
//   scheduler.NoteTraps(pid, 0.001);
//   scheduler.OnTick(now, {});
//   scheduler.Advance(now);
//   while (const auto action = scheduler.TakeAction()) Execute(*action);
//
// The caller takes all actions after each call that may add some.
#pragma once

#include <sys/types.h>

#include <climits>
#include <cstdint>
#include <deque>
#include <map>
#include <optional>
#include <tuple>
#include <vector>

#include "budget/action.h"
#include "budget/constants.h"
#include "budget/token_bucket.h"
#include "model/footprint.h"
#include "model/growth.h"

namespace mlbpf {

struct BudgetSettings {
  double share = 0.02;            // The share of a process's time that its traps may take.
  std::optional<int> max_probed;  // By default it follows from how probes are attached.
  int processors = 1;
  double trap_seconds = 0;
  bool uses_perf_uprobes = false;
  bool is_mips = false;
};

struct BudgetState {
  ProbeRule rule = ProbeRule::kBudgeted;
  bool is_busy = false;         // It gets windows, and is not traced all the time.
  bool slows_children = false;  // That is why it is busy.
  double cost = 0;              // This is all that it has been charged.
};

class BudgetScheduler {
 public:
  BudgetScheduler(const BudgetSettings& settings, double now);

  void SetShares(double share, std::optional<int> max_probed);

  // ---- Observations. Each pid must have been added.

  // `last_ran` is 0 for a process that may have slept for long.
  void AddProcess(pid_t pid, ProbeRule rule, Footprint size, double last_ran);
  void SetRule(pid_t pid, ProbeRule rule);
  // It has ended. Once the actions that follow from that have been taken, it may be removed.
  void NoteEnded(pid_t pid);
  void RemoveProcess(pid_t pid) { processes_.erase(pid); }
  // It has run since the last look. The result is true if it has grown past its peak.
  bool NoteActivity(pid_t pid, Footprint size, double now);
  void NoteTraps(pid_t pid, double seconds);
  // Charges it for something other than its own traps.
  void Charge(pid_t pid, double seconds);
  // A child has run for that long with its breakpoints.
  void NoteChildWork(pid_t pid, double seconds);
  void NoteProbeCount(pid_t pid, size_t probes) { processes_.at(pid).probes = probes; }
  void NoteRecordedBlocks(pid_t pid, int64_t blocks);
  void NoteAttach(pid_t pid, AttachResult result, double now);
  void NoteDetached(pid_t pid);
  void NoteScanEnded(pid_t pid, double cpu_seconds);
  // The probes have fallen silent by themselves: at their limit, or for another reason.
  void NoteProbesOff(pid_t pid, bool passed_limit, double now);
  // A process that carries probes has turned out to be one that must not.
  void NoteUntraceable(pid_t pid);

  // ---- Windows and faults

  void SetWindowUse(pid_t pid, WindowUse use) { processes_.at(pid).window_use = use; }
  // Asks for an aimed window of that length, or with 0 for none. It is false if none can come.
  bool AskForAimedWindow(pid_t pid, double seconds);
  // How long the stacks of its page faults may take from now on. It is negative after an overdraft.
  double FaultAllowance(pid_t pid) const { return processes_.at(pid).fault_credit.seconds(); }
  void ChargeForFaults(pid_t pid, double seconds);

  // ---- Time

  struct Resources {
    bool is_short = false;  // mlbpf lacks something right now.
    bool was_short_lately = false;
  };
  // Call it about once a second, after the observations.
  void OnTick(double now, Resources resources);
  // Call it as often as PollTimeout asks. It starts one attach, and is true if more are waiting.
  bool Advance(double now);
  double PollTimeout() const;
  // The caller will be busy for a while. An aimed window may stay open, since its limit ends it.
  void CloseProvingWindow(double now);

  // ---- Decisions

  std::optional<BudgetAction> TakeAction();
  // Tells whether a traced process may be scanned again, given its last scan.
  bool MayScan(pid_t pid, double last_began, double last_cpu_seconds, double now) const;
  bool IsProbed(pid_t pid) const;
  BudgetState StateOf(pid_t pid) const { return processes_.at(pid).state; }
  // What one trap is charged now.
  double SecondsPerTrap() const;
  const BudgetSettings& settings() const { return settings_; }
  int max_probed() const;
  // Pinned processes take none. It is negative while more are probed than may be.
  int FreeSlots() const;
  // Fewer processes are probed than max_probed allows, because mlbpf has run out of something.
  bool IsShort() const { return affordable_ < max_probed(); }
  // All budgeted processes have been charged this much.
  double spent() const { return spent_; }

 private:
  enum class Phase { kUnprobed, kAttaching, kTraced, kRecording, kScanning, kDetaching };

  // One unbroken time under probes.
  struct Period {
    bool is_window = false;
    bool is_aimed = false;
    double longest = kLongestRecording;
    double began = 0;
    double ended = 0;
    double cost = 0;
    bool has_new_traps = false;
    int64_t blocks = 0;
    double recording_plan = 0;  // The window records until its traps have cost this much.
    double recorded_seconds = 0;
    double recording_cost = 0;
  };

  struct Account {
    bool is_pinned() const { return state.rule == ProbeRule::kPinned; }

    pid_t pid = 0;
    BudgetState state;
    TokenBucket credit;
    bool has_earned = false;
    Footprint peak;
    double last_ran = 0;
    double recent_growth = 0;  // In bytes, which fade.
    Phase phase = Phase::kUnprobed;
    Period period;
    size_t probes = 0;
    double last_probed = 0;
    double next_try = 0;  // It is not traced all the time before then.
    double pause = 0;
    Footprint peak_at_window;
    double last_window = 0;
    double scan_cost_per_byte = kFirstScanCostPerByte;
    WindowUse window_use = WindowUse::kEverything;
    double aimed_seconds = 0;  // An aimed window of this length has been asked for.
    double aimed_load = 1;     // The last one cost this much for each of its seconds.
    int proofs_since_aim = 0;
    TokenBucket fault_credit;
  };

  double Rate() const { return settings_.share * kSpentShare; }
  std::optional<double> Limit(const Account& process) const;
  void Earn(Account& process, double elapsed);
  void Attach(Account& process);
  void Detach(Account& process);
  void StopCounting(Account& process);
  void MakeBusy(Account& process);
  void Postpone(Account& process);
  void DetachMostExpensive();

  // These are in slots.cc.
  std::tuple<bool, int, bool> PriorityOf(const Account& process) const;
  bool HasRoomForProbes() const;
  void FitToResources(Resources resources);
  void FillSlots(std::vector<Account*> waiting);
  bool Displace(Account& weakest, const Account& candidate);

  // These are in windows.cc.
  static double ScanCost(const Account& process);
  static double RecordingCost(const Account& process);
  static double WindowCost(const Account& process) {
    return RecordingCost(process) + ScanCost(process);
  }
  static double SavingForProof(const Account& process);
  bool CanAffordAim(const Account& process) const;
  bool IsProofDue(const Account& process) const;
  void OpenWindow();
  void CloseWindow(double now);

  BudgetSettings settings_;
  double now_;  // Of the last tick.
  std::map<pid_t, Account> processes_;
  std::vector<Account*> traced_;
  Account* window_ = nullptr;  // It is recording.
  int windows_in_scan_ = 0;
  int periods_ = 0;
  std::vector<pid_t> starting_;  // The next comes last.
  std::deque<BudgetAction> actions_;

  double next_rotation_ = 0;
  int affordable_ = INT_MAX;
  double next_raise_ = 0;
  double spent_ = 0;
  TokenBucket machine_;   // It pays for all processes' traps.
  TokenBucket scanning_;  // These two pay for mlbpf's own time.
  TokenBucket attaching_;
};

}  // namespace mlbpf
