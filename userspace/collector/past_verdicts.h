// What a program's last scan found, for the descriptions of it that have no scan of their own.
// Nothing can come to point to a lost block, so that proof holds while the block stays allocated.
#pragma once

#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "absl/time/time.h"
#include "model/snapshot.h"
#include "model/stack.h"

namespace mlbpf {

class PastVerdicts {
 public:
  // A scan `is_late` if no snapshot could wait for it. Then all its verdicts are kept, and not only
  // its losses. True if it has found a loss at a site that had none.
  bool Keep(const Process& scanned, const std::vector<Block>& blocks, absl::Duration started,
            bool is_late);

  bool has_losses() const { return !lost_.empty(); }
  std::vector<std::pair<uint64_t, StackRef>> LostBlocks() const;

  // Marks the lost ones among `blocks`, and sums them up in the process's sites.
  void RecallByBlock(std::vector<Block>& blocks, Process& process) const;
  // Needs no blocks, and so takes no time.
  void RecallBySite(Process& process) const;

 private:
  void AddNotes(Process& process, bool only_losses) const;

  std::vector<Block> lost_;  // By address.
  std::vector<Site> sites_;  // As that scan left them. Empty if there is nothing to recall.
  absl::Duration started_;
  bool is_late_ = false;
  // Of a late scan.
  std::string note_;
  bool has_failed_ = false;
  std::optional<UntracedMemory> untraced_;
};

}  // namespace mlbpf
