// Finds the stacks that the C library has made for threads, by the descriptors at their tops.
#pragma once

#include <cstdint>
#include <set>
#include <vector>

#include "target/memory_reader.h"

namespace mlbpf {

// glibc's and musl's thread descriptors start within this much of the top of a stack.
inline constexpr uint64_t kDescriptorReach = 8192;
inline constexpr uint64_t kSmallestStack = 16384;  // glibc's PTHREAD_STACK_MIN

struct ThreadStack {
  AddressRange range;
  uint64_t descriptor = 0;  // What pthread_t holds. 0 if it was not recognised, as on all but x86.
};

// The descriptor at the top of what may be a stack, or 0.
uint64_t FindDescriptor(MemoryReader& memory, AddressRange range, int word_size);

// From glibc 2.42 on, a guard is no mapping, so neighbouring stacks make up one. Each descriptor
// tells where its stack starts, which may be the top of the next. `tops` are further guesses.
std::vector<ThreadStack> SplitIntoStacks(MemoryReader& memory, AddressRange mapping,
                                         std::set<uint64_t> tops, int word_size);

enum class ThreadFate {
  kUnknown,  // Also that of a thread that is about to start.
  kUnjoined,
  kReleased,  // It was joined or detached, and glibc keeps its stack for reuse.
};

// For a descriptor that belongs to no thread that lives.
ThreadFate ReadFate(MemoryReader& memory, uint64_t descriptor, uint64_t state_offset);

}  // namespace mlbpf
