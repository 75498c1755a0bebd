// Looks again and again for the blocks that the first pass did not reach.
//
// Each round walks the heap anew. A block stays lost only if, in every round, it was live at the
// same size, nothing pointed to it, and its contents were the same.
#pragma once

#include <utility>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/types/span.h"
#include "allocators/heap_walker.h"
#include "base/status.h"
#include "model/block.h"
#include "scan/memory_pass.h"
#include "scan/reachability.h"
#include "scan/suspects.h"

namespace mlbpf {

class Confirmation {
 public:
  // It ends early if no block is left but those at `known_lost`, which is ascending.
  Confirmation(std::vector<Block> suspects, absl::Span<const uint64_t> known_lost)
      : suspects_(std::move(suspects)), known_lost_(known_lost) {}

  // Each round's WalkedMemory tells this of its spans.
  void NoteSpans(absl::Span<const HeapSpan> spans);
  // `finish_walk` is called at the end of each round.
  absl::Status Run(ScanTarget& target, PassOptions options, absl::FunctionRef<void()> finish_walk);

  const std::vector<Block>& suspects() const { return suspects_.blocks(); }
  const ScanVerdicts& verdicts() const { return verdicts_; }
  std::vector<Block> TakeSuspects() && { return std::move(suspects_).TakeBlocks(); }

 private:
  enum class Sight : uint8_t { kNothing, kLive, kGone };

  // The result is false if a block has gone unseen for the first time.
  bool ClearGone();
  bool AreAllKnown() const;

  Suspects suspects_;
  const absl::Span<const uint64_t> known_lost_;
  ScanVerdicts verdicts_;
  std::vector<Sight> sights_;     // Of the suspects that this round has passed.
  std::vector<uint64_t> unseen_;  // Those of which the last round saw nothing.
};

}  // namespace mlbpf
