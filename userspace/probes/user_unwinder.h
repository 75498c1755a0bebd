// Makes frames from what the probes hand over when they do not walk a stack themselves. For the
// same stack, UnwindCopy gives the same frames as bpf/unwind.h.
#pragma once

#include <cstdint>
#include <vector>

#include "probes/events.h"
#include "target/code_map.h"

namespace mlbpf {

struct Unwound {
  RawStack stack;
  uint64_t unmapped_pc = 0;  // If the walk ended at an address that the code map lacks.
};

Unwound UnwindCopy(const CopiedStack& copy, const CodeMap& code, int word_size, size_t max_depth,
                   bool has_jit = false);

// `chain` holds the return addresses behind the frame pointers.
Unwound ResolveFramePointers(uint64_t caller, const std::vector<uint64_t>& chain,
                             const CodeMap& code, size_t max_depth);

}  // namespace mlbpf
