// Compares what was traced with what the kernel counts. This is the net under every allocator that
// mlbpf does not know.
#pragma once

#include <cstdint>
#include <string>

#include "model/snapshot.h"

namespace mlbpf {

struct UnjudgedMemory {
  int64_t bytes = 0;
  std::string text;  // Such as "50 MiB was not judged, likely the Java heap".
};

// Empty unless much of the process's anonymous memory, or of its growth, lies outside its blocks.
UnjudgedMemory FindUnjudgedMemory(const Process& process);

}  // namespace mlbpf
