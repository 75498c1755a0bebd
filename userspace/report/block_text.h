// The story of one address or handle.
#pragma once

#include <cstdint>
#include <string>

#include "model/snapshot.h"

namespace mlbpf {

// For each process that knows it: the live block there, the freed ones that were kept, and the
// errors at it. An address of the malloc or mmap heap may lie inside its block. Empty if none knows
// it.
std::string RenderAddress(const Snapshot& snapshot, uint64_t address);

// "0x55d0c2a4f2a0, 72 bytes, age 1.5s, thread 4242, reachable"
std::string DescribeBlock(const Snapshot& snapshot, const Process& process, const Block& block);

}  // namespace mlbpf
