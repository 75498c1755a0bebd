#include "scan/reachability.h"

#include <algorithm>

#include "scan/suspects.h"

namespace mlbpf {
namespace {

constexpr int kSlowQuietRoundsAfterMotion = 16;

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

std::vector<Block> NotReached(absl::Span<const Block> blocks) {
  std::vector<Block> suspects;
  suspects.reserve(blocks.size() - std::ranges::count_if(blocks, [](const Block& block) {
                     return block.verdict == Verdict::kReachable;
                   }));
  for (const Block& block : blocks) {
    // The rounds could not tell a pointer past its end from one to a neighbour that they lack.
    if (!suspects.empty() && suspects.back().address + suspects.back().size == block.address) {
      suspects.back().may_be_empty_array = false;
    }
    if (block.verdict != Verdict::kReachable) suspects.push_back(block);
  }
  return suspects;
}

absl::Status ClearFreed(ScanTarget& target, Suspects& suspects, ScanVerdicts& verdicts) {
  ASSIGN_OR_RETURN(const std::vector<Block> live, target.Drain());
  auto now = live.begin();
  const auto was_freed = [&](BlockNumber block) {
    const Block& then = suspects.blocks()[block];
    while (now != live.end() && now->address < then.address) ++now;
    return now == live.end() || now->address != then.address || now->born_ns != then.born_ns;
  };
  suspects.ClearFreed(was_freed, verdicts);
  return absl::OkStatus();
}

void CopyVerdicts(const std::vector<Block>& suspects, absl::Span<Block> blocks) {
  auto suspect = suspects.begin();
  for (Block& block : blocks) {
    const bool is_suspect = suspect != suspects.end() && suspect->address == block.address;
    block.verdict = is_suspect ? suspect++->verdict : Verdict::kReachable;
  }
}

absl::Status Confirm(ScanTarget& target, absl::Span<Block> blocks, PassOptions options,
                     ScanVerdicts& verdicts) {
  options.explain = false;
  options.digest = options.finds_hidden = true;
  options.finds_ends = HasLostEmptyArray(blocks);
  options.look_again = [&] { return target.LookAgain(); };
  Suspects suspects(NotReached(blocks));
  int quiet = 0;
  bool saw_motion = false;
  bool drained = false;
  uint64_t quiet_since = 0;
  for (int round = 0; suspects.lost() != 0; ++round) {
    if (round == Suspects::kMaxRounds) return Suspects::NoAgreement();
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
        RETURN_IF_ERROR(ClearFreed(target, suspects, verdicts));
      }
      continue;
    }
    ++quiet;
    ASSIGN_OR_RETURN(const bool still, target.StoodStill());
    const int fewest = saw_motion ? kSlowQuietRoundsAfterMotion : Suspects::kSlowQuietRounds;
    if (still || quiet >= Suspects::kQuietRounds ||
        (quiet >= fewest && now - quiet_since > Suspects::kLongestQuietNs)) {
      RETURN_IF_ERROR(ClearFreed(target, suspects, verdicts));
      break;
    }
  }
  CopyVerdicts(suspects.blocks(), blocks);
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
