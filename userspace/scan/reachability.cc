#include "scan/reachability.h"

#include <algorithm>

#include "absl/strings/str_cat.h"

namespace mlbpf {
namespace {

// A pointer that moves at random between any number of places escapes a round with a probability
// below 1/e, so it escapes kQuietRounds with one below 1e-10.
constexpr int kQuietRounds = 24;
// A heap whose rounds take longer than this in all gets fewer.
constexpr uint64_t kLongestQuietNs = 2'000'000'000;
constexpr int kSlowQuietRounds = 8;
constexpr int kSlowQuietRoundsAfterMotion = 16;
constexpr int kMaxRounds = 200;

void JudgeGraph(const PointerGraph& graph, absl::Span<Block> blocks, ScanVerdicts& verdicts) {
  verdicts.owned.clear();
  graph.Judge(blocks, [&](BlockNumber owner, BlockNumber owned) {
    verdicts.owned[{blocks[owner].site, blocks[owned].site}] +=
        {1, static_cast<int64_t>(blocks[owned].size)};
  });
}

PointerChain ChainTo(BlockNumber last, const Pass& pass, absl::Span<const Block> blocks,
                     ScanTarget& target) {
  PointerChain chain;
  PointerGraph::Step step = {last, 0};
  for (; step.from != kNoBlock; step = pass.graph.step(step.from)) {
    const Block& block = blocks[step.from];
    chain.links.push_back({block.address, block.size, block.site, step.offset});
  }
  chain.root = target.Describe(pass.root_pointers[step.offset]);
  std::ranges::reverse(chain.links);
  return chain;
}

bool HasLostEmptyArray(absl::Span<const Block> blocks) {
  return std::ranges::any_of(
      blocks, [](const Block& block) { return block.may_be_empty_array && IsLost(block); });
}

absl::StatusOr<ScanVerdicts> JudgeOnce(ScanTarget& target, absl::Span<Block> blocks,
                                       const PassOptions& options) {
  ASSIGN_OR_RETURN(const PassView view, target.Look());
  ASSIGN_OR_RETURN(const Pass pass, ReadPointers(*view.memory, view.roots, blocks, options));
  ScanVerdicts verdicts = {.untraced = pass.untraced};
  JudgeGraph(pass.graph, blocks, verdicts);
  for (BlockNumber block : pass.graph.reached()) {
    const SiteId site = blocks[block].site;
    if (site != kHiddenSite && !verdicts.chains.contains(site)) {
      verdicts.chains[site] = ChainTo(block, pass, blocks, target);
    }
  }
  return verdicts;
}

// Few programs have empty arrays, and looking for their ends doubles the lookups of a pass.
absl::StatusOr<ScanVerdicts> JudgeFirst(ScanTarget& target, absl::Span<Block> blocks,
                                        PassOptions options) {
  absl::StatusOr<ScanVerdicts> verdicts = JudgeOnce(target, blocks, options);
  if (!verdicts.ok() || !HasLostEmptyArray(blocks)) return verdicts;
  options.finds_ends = true;
  return JudgeOnce(target, blocks, options);
}

absl::Status Unjudge(absl::Span<Block> blocks, absl::Status why) {
  for (Block& block : blocks) block.verdict = Verdict::kUnjudged;
  return why;
}

// Which blocks are still in doubt, and what the rounds so far have seen of them.
class Suspects {
 public:
  explicit Suspects(absl::Span<const Block> blocks) {
    blocks_.reserve(blocks.size() - std::ranges::count_if(blocks, IsCleared));
    for (const Block& block : blocks) {
      // The rounds could not tell a pointer past its end from one to a neighbour that they lack.
      if (!blocks_.empty() && blocks_.back().address + blocks_.back().size == block.address) {
        blocks_.back().may_be_empty_array = false;
      }
      if (!IsCleared(block)) blocks_.push_back(block);
    }
  }

  size_t lost() const { return std::ranges::count_if(blocks_, IsLost); }

  // Looks for them all again. What earlier rounds cleared is now a root like any other memory.
  absl::Status Round(ScanTarget& target, const PassOptions& options, ScanVerdicts& verdicts) {
    DropCleared();
    ASSIGN_OR_RETURN(const PassView view, target.Look());
    graph_.reset();
    ASSIGN_OR_RETURN(Pass pass, ReadPointers(*view.memory, view.roots, blocks_, options));
    graph_ = std::move(pass.graph);
    for (BlockNumber block = 0; block < blocks_.size(); ++block) {
      // Nobody can write to a lost block.
      if (!digests_.empty() && digests_[block] != pass.digests[block]) {
        graph_->AddRoot(block, PointerKind::kStart);
      } else if (blocks_[block].verdict == Verdict::kPossiblyLost) {
        graph_->AddRoot(block, PointerKind::kUnaligned);
      }
    }
    digests_ = std::move(pass.digests);
    JudgeGraph(*graph_, absl::MakeSpan(blocks_), verdicts);
    return absl::OkStatus();
  }

  // Nobody can free a lost block. One that was freed may have become another that holds pointers.
  absl::Status ClearFreed(ScanTarget& target, ScanVerdicts& verdicts) {
    ASSIGN_OR_RETURN(const std::vector<Block> live, target.Drain());
    auto now = live.begin();
    for (BlockNumber block = 0; block < blocks_.size(); ++block) {
      const Block& then = blocks_[block];
      while (now != live.end() && now->address < then.address) ++now;
      if (now == live.end() || now->address != then.address || now->born_ns != then.born_ns) {
        graph_->AddRoot(block, PointerKind::kStart);
      }
    }
    JudgeGraph(*graph_, absl::MakeSpan(blocks_), verdicts);
    return absl::OkStatus();
  }

  void CopyVerdicts(absl::Span<Block> blocks) const {
    auto suspect = blocks_.begin();
    for (Block& block : blocks) {
      const bool is_suspect = suspect != blocks_.end() && suspect->address == block.address;
      block.verdict = is_suspect ? suspect++->verdict : Verdict::kReachable;
    }
  }

 private:
  static bool IsCleared(const Block& block) { return block.verdict == Verdict::kReachable; }

  void DropCleared() {
    size_t kept = 0;
    for (size_t block = 0; block < digests_.size(); ++block) {
      if (!IsCleared(blocks_[block])) digests_[kept++] = digests_[block];
    }
    digests_.resize(kept);
    std::erase_if(blocks_, IsCleared);
  }

  std::vector<Block> blocks_;
  std::vector<uint64_t> digests_;  // Beside blocks_, from the second round on.
  std::optional<PointerGraph> graph_;
};

absl::Status Confirm(ScanTarget& target, absl::Span<Block> blocks, PassOptions options,
                     ScanVerdicts& verdicts) {
  options.explain = false;
  options.digest = options.finds_hidden = true;
  options.finds_ends = HasLostEmptyArray(blocks);
  options.look_again = [&] { return target.LookAgain(); };
  Suspects suspects(blocks);
  int quiet = 0;
  bool saw_motion = false;
  bool drained = false;
  uint64_t quiet_since = 0;
  for (int round = 0; suspects.lost() != 0; ++round) {
    if (round == kMaxRounds) {
      return absl::UnavailableError(absl::StrCat("pointers moved so much that ", kMaxRounds,
                                                 " passes did not agree on what is lost"));
    }
    const uint64_t now = target.Pause();
    if (quiet == 0) quiet_since = now;
    const size_t lost = suspects.lost();
    RETURN_IF_ERROR(suspects.Round(target, options, verdicts));
    if (suspects.lost() != lost) {
      quiet = 0;
      // Freed blocks would go on turning up one by one, as their addresses are used again. The
      // first round merely meets them; a later one has seen a pointer move.
      if (std::exchange(drained, true)) {
        saw_motion = true;
      } else if (suspects.lost() != 0) {
        RETURN_IF_ERROR(suspects.ClearFreed(target, verdicts));
      }
      continue;
    }
    ++quiet;
    ASSIGN_OR_RETURN(const bool still, target.StoodStill());
    const int fewest = saw_motion ? kSlowQuietRoundsAfterMotion : kSlowQuietRounds;
    if (still || quiet >= kQuietRounds ||
        (quiet >= fewest && now - quiet_since > kLongestQuietNs)) {
      RETURN_IF_ERROR(suspects.ClearFreed(target, verdicts));
      break;
    }
  }
  suspects.CopyVerdicts(blocks);
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<ScanVerdicts> JudgeStopped(ScanTarget& target, absl::Span<Block> blocks,
                                          const PassOptions& options) {
  PassOptions thorough = options;
  thorough.finds_hidden = true;
  absl::StatusOr<ScanVerdicts> verdicts = JudgeFirst(target, blocks, std::move(thorough));
  return verdicts.ok() ? verdicts : Unjudge(blocks, verdicts.status());
}

absl::StatusOr<ScanVerdicts> JudgeRunning(ScanTarget& target, absl::Span<Block> blocks,
                                          const PassOptions& options) {
  absl::StatusOr<ScanVerdicts> verdicts = JudgeFirst(target, blocks, options);
  const absl::Status status =
      verdicts.ok() ? Confirm(target, blocks, options, *verdicts) : verdicts.status();
  return status.ok() ? verdicts : Unjudge(blocks, status);
}

void RecordVerdicts(absl::Span<const Block> blocks, ScanVerdicts verdicts, Process& process) {
  for (Site& site : process.sites) {
    if (site.heap != kMallocHeap) continue;
    site.verdicts.emplace();
    site.owned_losses.clear();
  }
  for (const Block& block : blocks) {
    if (block.site == kHiddenSite) continue;
    (*process.site(block.site).verdicts)[block.verdict] += {1, static_cast<int64_t>(block.size)};
  }
  for (const auto& [sites, amount] : verdicts.owned) {
    const auto [owner, owned] = sites;
    if (owner == kHiddenSite || owned == kHiddenSite) continue;
    process.site(owner).owned_losses.push_back({owned, amount});
  }
  for (auto& [site, chain] : verdicts.chains) process.site(site).why = std::move(chain);
  process.scanned = true;
}

}  // namespace mlbpf
