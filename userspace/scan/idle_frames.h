// The frames of exit, sleep and their like lie where the program's own frames have been, and write
// only some of their words. The others still hold whatever the program left there.
#pragma once

#include <cstdint>
#include <vector>

#include "base/address_range.h"
#include "target/code_map.h"
#include "target/memory_reader.h"
#include "target/thread_state.h"

namespace mlbpf {

struct IdleFrames {
  // All of those frames but the words in which they keep their callers' registers.
  std::vector<AddressRange> unused;
  // The thread is ending its process, so only the registers that a call preserves are of use.
  bool ends_process = false;
};

// Finds nothing unless the thread is in such a function of glibc's, on x86.
IdleFrames FindIdleFrames(const CodeMap& code, int word_size, const ThreadState& thread,
                          MemoryReader& memory);

// The registers that a call preserves on x86.
std::vector<uint64_t> PreservedRegisters(const ThreadState& thread, int word_size);

}  // namespace mlbpf
