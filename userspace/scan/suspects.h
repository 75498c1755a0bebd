// The blocks of a running process that are still in doubt, and what the rounds so far have seen of
// them.
#pragma once

#include <algorithm>
#include <cstdint>
#include <functional>
#include <optional>
#include <utility>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/types/span.h"
#include "base/status.h"
#include "model/block.h"
#include "scan/block_index.h"
#include "scan/memory_pass.h"
#include "scan/pointer_graph.h"
#include "scan/reachability.h"

namespace mlbpf {

// Sets the blocks' verdicts, and replaces what `verdicts` says of their owners.
void JudgeGraph(const PointerGraph& graph, absl::Span<Block> blocks, ScanVerdicts& verdicts);

class Suspects {
 public:
  // A pointer that moves at random between any number of places escapes a round with a probability
  // below 1/e, so it escapes this many with one below 1e-10.
  static constexpr int kQuietRounds = 24;
  // A heap whose rounds take longer than this in all gets fewer.
  static constexpr uint64_t kLongestQuietNs = 2'000'000'000;
  static constexpr int kSlowQuietRounds = 8;
  static constexpr int kMaxRounds = 200;
  static absl::Status NoAgreement();

  // They are sorted by address, and none is reachable.
  explicit Suspects(std::vector<Block> blocks) : blocks_(std::move(blocks)) {}

  // Those that have been cleared stay among them as reachable until the next round begins.
  const std::vector<Block>& blocks() const { return blocks_; }
  size_t lost() const { return std::ranges::count_if(blocks_, IsLost); }
  std::vector<Block> TakeBlocks() && { return std::move(blocks_); }

  // Looks for them all again. What earlier rounds cleared is now a root like any other memory.
  absl::Status Round(ScanTarget& target, const PassOptions& options, ScanVerdicts& verdicts);
  // Nobody can free a lost block. One that was freed may have become another that holds pointers.
  // This follows a round, and asks about its blocks in order.
  void ClearFreed(absl::FunctionRef<bool(BlockNumber)> was_freed, ScanVerdicts& verdicts);

 private:
  void DropCleared();

  std::vector<Block> blocks_;
  std::vector<uint64_t> digests_;  // Beside blocks_, from the second round on.
  std::optional<PointerGraph> graph_;
};

}  // namespace mlbpf
