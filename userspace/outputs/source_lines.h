// Reads the lines of code that a report shows. A target chooses their paths, so they are opened
// without privileges: as the user who called sudo, or as nobody if that is root.
#pragma once

#include <map>
#include <string>
#include <utility>

#include "model/stack.h"

namespace mlbpf {

class SourceLines {
 public:
  // Without its indentation. Empty if it cannot be read.
  std::string operator()(const Frame& frame, const Location& location);

 private:
  std::map<std::pair<std::string, uint32_t>, std::string> known_;
  bool has_hung_ = false;
};

}  // namespace mlbpf
