// Finds out what this kernel's uprobes can do by trying them on a child of our own. Versions would
// mislead, because distributions carry fixes back.
#pragma once

#include "base/status.h"
#include "capture/links.h"

namespace mlbpf {

struct UprobeAbilities {
  // Before Linux 6.10, uprobe_multi's pid filter passed only the main thread.
  bool sees_all_threads = false;
  // From Linux 6.11 to 6.13.2, a return trampoline made a system call that seccomp filters refuse.
  bool trampolines_are_safe = false;
};

// Call it while this process has one thread.
absl::StatusOr<UprobeAbilities> TryUprobes(LinkMethod method, LinkCloser& closer);

}  // namespace mlbpf
