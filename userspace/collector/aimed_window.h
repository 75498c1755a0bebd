// What a window without probes on releases has recorded.
#pragma once

#include <cstdint>
#include <map>
#include <vector>

#include "bpf/abi.h"
#include "model/stack.h"
#include "probes/events.h"

namespace mlbpf {

struct AimedWindow {
  struct Site {
    StackRef stack;
    int64_t allocs = 0;
  };

  uint64_t began_ns = 0;
  uint64_t ended_ns = 0;
  double cost = 0;
  std::vector<abi::SizeRange> aims;
  std::vector<RawBlock> blocks;  // The latest allocation at each address, ascending.
  std::map<StackId, Site> sites;
};

}  // namespace mlbpf
