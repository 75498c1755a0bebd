// Decides what is worth a warning in the log and an alert. Reports list everything all the same.
#pragma once

#include <cstdint>

#include "model/growth.h"
#include "model/snapshot.h"

namespace mlbpf {

// A loss of at least this much is worth a warning.
inline constexpr int64_t kLargeLoss = 1 << 20;

// Whether a running process has lost much, and has lived long enough for that to matter. Any loss
// of a process that the user named matters.
bool LossMatters(const Snapshot& snapshot, const Process& process);

// Whether it has gone on for longer than a warm-up, or is about to exhaust the memory.
bool GrowthMatters(const Growth& growth);

}  // namespace mlbpf
