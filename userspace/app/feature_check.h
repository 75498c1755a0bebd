// Tries each kernel feature that mlbpf uses, on mlbpf's own processes.
#pragma once

#include <string>
#include <vector>

#include "probes/options.h"
#include "symbolizer/elf/elf_reader.h"

namespace mlbpf {

struct Check {
  std::string feature;
  absl::Status result;  // kCancelled if it was not tried, because it needs one that failed.
  bool is_optional = false;
  std::string note;  // What works, or what is done in its place.
  // For a failure: the kernel options that the feature needs, less those known to be set.
  std::vector<std::string> missing_options;
};

// Call it while this process has one thread.
std::vector<Check> CheckFeatures(ElfReader& reader, bool is_confined, const ProbeOptions& limits);

}  // namespace mlbpf
