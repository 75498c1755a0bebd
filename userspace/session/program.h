// One program that a process runs, from its exec or fork, or from the attach, to its end.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "capture/probed_process.h"
#include "capture/watched_ends.h"
#include "session/census.h"
#include "session/code_facts.h"
#include "session/descriptor_ledger.h"
#include "session/error_log.h"
#include "session/leak_scanner.h"
#include "session/mapping_ledger.h"
#include "session/options.h"
#include "session/watched_site.h"

namespace mlbpf {

// What all programs of a session share.
struct Instruments {
  const SessionOptions& options;
  Namer& namer;
  Tracer& tracer;
  StackBook stacks;
  absl::StatusOr<std::unique_ptr<LeakScanner>> scanner;
  std::function<void()> handle_events;
  WatchedSite watched_site{tracer, namer};
};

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

// Sets the command, executable and figures as `thread` shows them. False if it has gone.
bool ReadIdentity(const ProcessDir& thread, Process& process);

class Program {
 public:
  // The process must have begun this program, and must outlive it.
  Program(Instruments& instruments, ProbedProcess& process, ProcessKey key);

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
  // Why it is not traced as asked.
  absl::Status Trouble() const;

 private:
  void Refresh(const ProcessDir& thread);
  void Announce(const Finding* finding);
  void CheckGuards(const ProcessDir& thread, Process& process);
  void SetCoverage(Process& process) const;
  Census::Result Count(Process& process, bool with_blocks, bool running);
  absl::StatusOr<std::vector<Block>> LookUp(const std::vector<Block>& judged) const;
  void Scan(const Moment& moment, pid_t thread, Scanning scanning, Census::Result& census,
            Process& process);
  void RecallLosses(std::vector<Block>& blocks, Process& process) const;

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
  std::vector<Block> lost_;         // What the last scan proved, by address.
  std::vector<Site> losing_sites_;  // As that scan left them, with an entry for each of its sites.
};

}  // namespace mlbpf
