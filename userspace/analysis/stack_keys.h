// Keys that are equal for the same call stack in two snapshots, wherever the code was loaded.
#pragma once

#include <string>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "model/snapshot.h"

namespace mlbpf {

// The same instructions of the same builds.
std::string ExactKey(const StackRef& stack);

// For two runs of a program of which some files were rebuilt in between.
class RebuildKeys {
 public:
  RebuildKeys(const Process& before, const Process& after);

  // By function names in the files that changed, and exact in the others.
  std::string Key(const StackRef& stack) const;

 private:
  absl::flat_hash_set<std::string> common_builds_;
};

// Orders the stacks of one such key alike in both builds.
std::vector<uint64_t> SourceOrder(const Stack& stack);

}  // namespace mlbpf
