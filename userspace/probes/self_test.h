// Finds out what this kernel's uprobes can do by trying them on a child of our own. Versions would
// mislead, because distributions carry fixes back.
#pragma once

#include "base/status.h"
#include "probes/links.h"
#include "probes/options.h"

namespace mlbpf {

absl::Status TryBpf();

// Decides what `options` leave open: the link method, and how returns are seen. Trampolines that
// were asked for give way to return sites where they would kill a process under seccomp.
// Call it while this process has one thread.
absl::Status ChooseProbeMethods(ProbeOptions& options, LinkCloser& closer);

// The seconds that an empty probe costs on an instruction that the kernel must single-step.
absl::StatusOr<double> MeasureSteppedTrap(LinkMethod method, LinkCloser& closer);

}  // namespace mlbpf
