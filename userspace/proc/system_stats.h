// Completes a snapshot with what the kernel says about cgroups and the machine. What cannot be read
// is left out, because none of it is worth a failed check.
#pragma once

#include "model/snapshot.h"

namespace mlbpf {

// Sets the cgroup of each running process, and the stats of those cgroups and of the machine.
void AddSystemStats(Snapshot& snapshot);

}  // namespace mlbpf
