// The list of a running process is not read at one moment, so it may hold a block and also a later
// one in its place. The earlier has been freed, and would draw the pointers meant for the later.
#pragma once

#include <vector>

#include "model/block.h"

namespace mlbpf {

// Removes those from `blocks`, which are sorted by address, and returns them.
std::vector<Block> TakeOutReplaced(std::vector<Block>& blocks);

}  // namespace mlbpf
