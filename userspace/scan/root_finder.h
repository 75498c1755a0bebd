// Decides which memory of a process is a root, and what to call it.
#pragma once

#include <vector>

#include "scan/leak_scan.h"
#include "scan/roots.h"
#include "scan/thread_stacks.h"
#include "target/kernel_held_pointers.h"
#include "target/target.h"
#include "target/thread_state.h"

namespace mlbpf {

struct FoundRoots {
  Roots roots;
  std::vector<ThreadStack> unjoined_threads;
};

// All written memory is a root, but for the dead parts of stacks and, where every block is known
// and nothing runs, the allocator's own.
FoundRoots FindRoots(Target& target, const ScanRequest& request, TargetMemory& memory,
                     const std::vector<ThreadState>& threads,
                     const KernelHeldPointers& kernel_words);

}  // namespace mlbpf
