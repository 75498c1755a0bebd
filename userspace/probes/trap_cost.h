// What a probe costs its target on this machine, measured by tracing mlbpf's own calls of malloc.
#pragma once

#include "probes/probed_process.h"

namespace mlbpf {

struct TrapCost {
  double seconds = 0;           // With the probe programs' work on a stack of about twenty frames.
  uint32_t stepped_weight = 0;  // How many times that a single step adds.

  uint64_t Weigh(Traps traps) const { return traps.all + traps.stepped * stepped_weight; }
};

// The cost at which `traps` come to `seconds`, where each single step takes about `step` of those.
TrapCost SplitTrapCost(double seconds, Traps traps, double step);

// From here on the probe programs count traps, with that weight.
absl::StatusOr<TrapCost> MeasureTrapCost(ProbeEngine& engine);

}  // namespace mlbpf
