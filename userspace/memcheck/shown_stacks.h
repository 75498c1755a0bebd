// Stacks as valgrind shows them: from the allocator's function up to main.
#pragma once

#include <string>
#include <vector>

#include "memcheck/records.h"
#include "model/stack.h"

namespace mlbpf {

// The part of a stack that valgrind would have recorded. The allocator counts as one of `callers`.
Stack CutStack(const Stack& stack, int callers);
// Equal for two stacks whose first `callers` frames are.
std::string StackKey(const Stack& stack, int callers);

std::vector<ShownFrame> ShowCallers(const Stack& stack);
// The same, with the allocator's function before them.
std::vector<ShownFrame> ShowStack(const Stack& stack);

}  // namespace mlbpf
