// The one place that decides whether a process has findings, whether it was checked, and the exit
// status. The commands, the log, the metrics and the page all ask it, so they cannot disagree.
//
//   if (OutcomeOf(process).has_findings()) ...
//   return ExitStatusOf(snapshot, policy);
#pragma once

#include <cstdint>
#include <set>
#include <string>
#include <tuple>
#include <vector>

#include "base/exit_status.h"
#include "model/snapshot.h"

namespace mlbpf {

enum class Completeness : uint8_t {
  kComplete,
  kPartial,  // Something was not seen or not judged. By default that changes only the wording.
  kFailed,   // The check that the user asked for could not be made.
};
inline constexpr const char* kCheckNames[] = {"complete", "partial", "failed"};
inline const char* NameOf(Completeness check) { return kCheckNames[static_cast<int>(check)]; }

inline constexpr char kLeakFinding[] = "leak";
inline constexpr char kOutOfMemoryFinding[] = "out-of-memory";

struct Outcome {
  // Each kind once: those two, and the names of errors. Only what is proven and not suppressed.
  std::vector<std::string> findings;
  Amount lost;                 // Definitely and indirectly.
  double lost_per_second = 0;  // It is 0 unless the loss is known to go on.
  int64_t errors = 0;
  bool out_of_memory = false;

  // These are no findings.
  Amount older_lost;  // For certain, but allocated before the probes went on.
  Amount
      minor_lost;  // For certain, but little and no longer growing. Only a budget's walk finds it.
  Amount uncertain_lost;
  int64_t uncertain_errors = 0;
  bool growing = false;
  double growth_per_second = 0;

  Completeness check = Completeness::kComplete;
  std::string reason;  // Why the check is not complete.
  // If much of its memory or of its growth lies outside the traced blocks, this says how much and
  // what it likely is. Otherwise it is empty, and the bytes are 0.
  std::string unjudged;
  int64_t unjudged_bytes = 0;

  bool has_findings() const { return !findings.empty(); }
  bool has_doubts() const { return uncertain_lost.blocks > 0 || uncertain_errors > 0; }
  bool needs_attention() const {
    return has_findings() || has_doubts() || older_lost.blocks > 0 || growing ||
           check == Completeness::kFailed;
  }
  // The higher is the worse.
  auto severity() const {
    return std::tuple(out_of_memory, has_findings(), lost_per_second, lost.bytes, errors,
                      needs_attention(), growing, growth_per_second);
  }
};

// Given a process of a diff, it tells what is new.
Outcome OutcomeOf(const Process& process);

// In the order of the words of --fail-on.
enum class FailOn {
  kDefinitelyLost,
  kIndirectlyLost,
  kPossiblyLost,
  kReachable,
  kUnfreed,
  kErrors,  // A kill for lack of memory counts as one.
  kGrowing,
  kDropped,
  kUnchecked,
  kOlder,
};

struct ExitPolicy {
  std::set<FailOn> fail_on = {FailOn::kErrors, FailOn::kDefinitelyLost, FailOn::kIndirectlyLost};
  int findings_status = kExitFindings;
};

// Findings come before a failed check.
int ExitStatusOf(const Snapshot& snapshot, const ExitPolicy& policy = {});

}  // namespace mlbpf
