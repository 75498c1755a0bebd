// Completes a snapshot with what the kernel says around the blocks. What cannot be read is left
// out: none of it is worth a failed capture.
#pragma once

#include "model/snapshot.h"
#include "proc/process_dir.h"

namespace mlbpf {

// Sets the cgroup of each running process, and the figures of those cgroups and of the machine.
void AddSurroundings(Snapshot& snapshot);

// Sets the layouts of a process that has its single blocks and still has its memory.
void AddLayouts(const ProcessDir& directory, Process& process);

}  // namespace mlbpf
