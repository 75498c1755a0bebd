// Decides which memory of a process is a root, and what to call it.
#pragma once

#include <vector>

#include "analysis/roots.h"
#include "proc/kernel_words.h"
#include "proc/process_memory.h"
#include "session/leak_scanner.h"

namespace mlbpf {

struct FoundRoots {
  Roots roots;
  std::vector<ThreadStack> unjoined_threads;
};

// All written memory is a root, but for the dead parts of stacks and, where every block is known
// and nothing runs, the allocator's own.
FoundRoots FindRoots(const ScanRequest& request, ProcessMemory& memory,
                     const std::vector<ThreadState>& threads, const KernelWords& kernel_words);

}  // namespace mlbpf
