// Describes the processes that a snapshot holds.
#pragma once

#include <vector>

#include "model/snapshot.h"

namespace mlbpf {

class ProcessDescriber {
 public:
  virtual std::vector<Process> List(bool with_blocks) = 0;
  // Lists them for the final snapshot.
  virtual std::vector<Process> ListFinal(bool with_blocks) { return List(with_blocks); }

 protected:
  ~ProcessDescriber() = default;
};

}  // namespace mlbpf
