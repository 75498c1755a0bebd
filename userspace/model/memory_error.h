// A wrong release or an overflow, with all its repeats from the same stacks.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "model/stack.h"

namespace mlbpf {

enum class MemoryErrorKind : uint8_t { kDoubleFree, kInvalidFree, kMismatchedFree, kOverflow };

struct MemoryError {
  MemoryErrorKind kind{};
  std::string heap;
  uint64_t address = 0;  // Of the first occurrence.
  int64_t count = 1;
  bool uncertain = false;
  std::optional<uint64_t> size;     // Of the block, where one is known.
  std::string detail;               // Such as "8 bytes inside a block" or "new[] released by free".
  StackRef stack;                   // The offending call. Never null, but empty if it went unseen.
  StackRef alloc_stack;             // Null if unknown.
  StackRef free_stack;              // The first release; null if there was none.
  std::optional<uint64_t> overrun;  // Of an overflow: it went at least this far past the end.

  // The stack to name it by.
  const Stack& lead() const { return stack->frames.empty() && alloc_stack ? *alloc_stack : *stack; }
};

}  // namespace mlbpf
