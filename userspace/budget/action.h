// What the scheduler asks its caller to do, and what it is told of the result.
#pragma once

#include <sys/types.h>

#include <optional>

namespace mlbpf {

enum class ProbeRule { kBudgeted, kExcluded, kPinned };

// What a window could add to what is known of a process.
enum class WindowUse {
  kEverything,  // Its heap is not walked.
  kLine,        // An aimed window is to come, or the first walk.
  kProof,       // A site is likely, and not proven.
  kNothing,
};

struct BudgetAction {
  enum class Kind {
    kAttach,           // Put the probes on, and answer with NoteAttach.
    kOpenWindow,       // Do the same for a proving window.
    kOpenAimedWindow,  // The same, but without probes on releases. It ends with its detach.
    kSetLimit,
    kScanWindow,    // Stop recording and start the scan. Answer with NoteScanEnded.
    kDetach,        // Take the probes off, and answer with NoteDetached. Traps still count.
    kStopCounting,  // Its last traps have been counted.
  };

  Kind kind{};
  pid_t pid = 0;
  // For the first four: the probes must come off when further traps have cost this many seconds.
  // A pinned process has no limit.
  std::optional<double> limit;
  // For the detach that ends a proving window: the time that its calls would have taken without
  // probes, and how many bytes the process has gained each second since the window before.
  double recorded_seconds = 0;
  double growth_per_second = 0;
};

struct AttachResult {
  enum class Kind { kAttached, kUntraceable, kOutOfResources };

  Kind kind = Kind::kAttached;
  double cpu_seconds = 0;  // This is mlbpf's own time.
};

}  // namespace mlbpf
