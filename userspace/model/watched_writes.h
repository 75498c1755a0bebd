// What `mlbpf watch` finds: the stacks that write to one word of a process.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "model/stack.h"

namespace mlbpf {

struct Write {
  uint64_t old_value = 0;
  uint64_t new_value = 0;
  uint32_t thread = 0;  // 0 if unknown.
};

struct WritingStack {
  StackRef stack;
  Write first;
  Write last;
  int64_t count = 0;
  bool uncertain = false;  // Its values were read from memory, where other threads write too.
};

struct WatchedWrites {
  int32_t pid = 0;
  std::string command;
  std::string name;  // As the user gave it.
  uint64_t address = 0;
  int size = 0;
  bool is_signed = true;
  std::string condition;  // Empty if every write counts.

  int64_t writes = 0;  // Whether they met the condition or not.
  int64_t dropped_events = 0;
  std::vector<WritingStack> writers;  // In the order of their first writes.
};

}  // namespace mlbpf
