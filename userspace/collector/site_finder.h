// Finds the lines behind what the walks of one process show, and aims the windows that look for
// them.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "analysis/explanation.h"
#include "analysis/likely_sites.h"
#include "bpf/abi.h"
#include "collector/walk_job.h"
#include "heaps/stack_table.h"
#include "model/stack.h"

namespace mlbpf {

class SiteFinder {
 public:
  // What the next window should record.
  struct Aim {
    std::vector<abi::SizeRange> sizes;
    double seconds = 0;         // It is 0 if no window is needed.
    bool has_question = false;  // A loss that may go on has no site yet.
    bool wants_proof = false;   // One that goes on has only likely sites.
  };

  // Takes a walk that has judged the blocks. The process is that old, and has used that much
  // processor time.
  std::vector<Lead> TakeWalk(const WalkJob& job, double age, double cpu_seconds);
  // This follows, with what has come of those leads.
  Aim AimAt(const Explanation& explanation) const;

 private:
  uint32_t NumberOf(const StackRef& stack);
  WindowSample SampleOf(const WalkJob& job, double busy_share);
  void AddLikelyLosses(const WalkJob& job, std::vector<Lead>& leads);

  int walks_ = 0;
  // These are of the last walk.
  uint64_t surveyed_ns_ = 0;
  double cpu_seconds_ = 0;
  std::map<uint64_t, int64_t> lost_;       // Blocks, by size.
  std::map<uint64_t, double> loss_rates_;  // After the first walk, they are guesses.
  std::map<std::string, int64_t> held_;    // Blocks, by holder.
  std::map<std::string, double> holder_rates_;

  LikelySites likely_;
  std::map<StackRef, uint32_t> numbers_;
};

// The sites that the probes followed blocks from: all the time, or in an earlier period.
std::vector<Lead> ProvenLeads(const WalkJob& job, const std::map<uint64_t, StackRef>& proven_blocks,
                              StackTable& stacks);

}  // namespace mlbpf
