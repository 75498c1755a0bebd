// The heap profile that Go keeps if a program imports runtime/pprof. It samples an allocation about
// every 512 KiB, and has a record for each stack and size.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "model/block.h"
#include "model/site.h"
#include "proc/process_dir.h"
#include "target/code_map.h"
#include "target/raw_stack.h"

namespace mlbpf {

struct GoSite {
  RawStack stack;
  Amount live;  // As of the last collection that has finished.
  Amount allocated;

  Site With(StackRef named) const;
};

// Reads one program's profile.
class GoProfile {
 public:
  static constexpr size_t kMostSites = 100;

  // Empty unless the process is written in Go, and its profile is on. Largest first.
  std::vector<GoSite> Read(const ProcessDir& thread, const CodeMap& code);

 private:
  uint64_t list_ = 0;  // The variable that points to the newest record, once it has been found.
  std::optional<std::vector<uint64_t>> rate_candidates_;  // Variables that may hold the rate.
};

}  // namespace mlbpf
