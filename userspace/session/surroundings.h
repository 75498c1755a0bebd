// Completes a snapshot with what the kernel says around the blocks. What cannot be read is left
// out: none of it is worth a failed capture.
#pragma once

#include <span>

#include "model/snapshot.h"
#include "proc/process_dir.h"

namespace mlbpf {

// Sets the cgroup of each running process, and the figures of those cgroups and of the machine.
void AddSurroundings(Snapshot& snapshot);

// Sets the layouts of a process that still has its memory. `malloc_blocks` are by address.
void AddLayouts(const ProcessDir& directory, std::span<const Block> malloc_blocks,
                std::span<const Block> other_blocks, Process& process);

}  // namespace mlbpf
