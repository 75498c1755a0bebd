#include "collector/site_finder.h"

#include <algorithm>
#include <cstdint>
#include <functional>
#include <map>
#include <set>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "absl/functional/function_ref.h"
#include "analysis/explanation.h"
#include "analysis/inventories.h"
#include "analysis/likely_sites.h"
#include "collector/aimed_window.h"
#include "collector/inspector.h"
#include "collector/walk_job.h"
#include "heaps/stack_table.h"
#include "inventory/sightings.h"
#include "model/block.h"
#include "model/inventory.h"
#include "model/stack.h"
#include "probes/events.h"

namespace mlbpf {
namespace {

// A window is to see this many blocks being lost, or added to a holder.
constexpr double kLossesPerWindow = 10;
constexpr double kAdditionsPerWindow = 50;
constexpr double kShortestWindow = 0.1;
// Before anything is known to grow, a short window looks at all sizes.
constexpr double kFirstLookSeconds = 0.2;
// A second site may lose blocks that already have one, so every so many walks have a window anyway.
constexpr int kWalksPerRecheck = 8;
constexpr size_t kMostSizes = 256;
constexpr size_t kMostNumberedSites = 4096;
constexpr int64_t kFewestHeldBlocks = 5;

// jemalloc rounds a size up by as much as a quarter, and glibc by up to three words.
uint64_t SmallestRequestFor(uint64_t usable) { return usable - std::min(usable, usable / 4 + 32); }

bool Fits(const RawBlock& block, const Sighting& sighting) {
  return sighting.size >= block.size && sighting.size != 0 &&
         block.size >= SmallestRequestFor(sighting.size);
}

// The commonest usable size for each requested one.
std::map<uint64_t, uint64_t> UsableSizes(const WalkJob& job) {
  std::map<uint64_t, std::map<uint64_t, int64_t>> counts;
  for (size_t i = 0; i < job.window.blocks.size(); ++i) {
    const RawBlock& block = job.window.blocks[i];
    if (Fits(block, job.result.sightings[i])) ++counts[block.size][job.result.sightings[i].size];
  }
  std::map<uint64_t, uint64_t> usable;
  for (const auto& [size, choices] : counts) {
    usable[size] = std::ranges::max_element(choices, {}, [](const auto& choice) {
                     return choice.second;
                   })->first;
  }
  return usable;
}

// Joins the nearest ranges until few enough are left.
std::vector<abi::SizeRange> RangesAround(const std::set<uint64_t>& sizes) {
  std::vector<abi::SizeRange> ranges;
  const auto narrow = [](uint64_t size) {
    return static_cast<uint32_t>(std::min<uint64_t>(size, UINT32_MAX));
  };
  for (const uint64_t size : sizes)
    ranges.push_back({narrow(SmallestRequestFor(size)), narrow(size)});
  while (ranges.size() > abi::kMaxAims) {
    const auto gap = [&](size_t i) { return (ranges[i + 1].least + 1.0) / (ranges[i].most + 1.0); };
    size_t nearest = 0;
    for (size_t i = 1; i + 1 < ranges.size(); ++i) {
      if (gap(i) < gap(nearest)) nearest = i;
    }
    ranges[nearest].most = ranges[nearest + 1].most;
    ranges.erase(ranges.begin() + static_cast<ptrdiff_t>(nearest) + 1);
  }
  return ranges;
}

// Largest first. A healthy passing block may have left its address to one of the holder's, so a
// site counts only for a holder that has most of its blocks, unless they are `proven` to be the
// same.
void AddHolderLeads(std::span<const RawBlock> blocks, std::span<const Sighting> sightings,
                    Evidence evidence, absl::FunctionRef<StackRef(const RawBlock&)> stack_of,
                    std::vector<Lead>& leads) {
  std::map<StackRef, int64_t> kept;
  std::map<std::pair<StackRef, uint32_t>, Amount> held;
  for (size_t i = 0; i < sightings.size(); ++i) {
    const StackRef stack = stack_of(blocks[i]);
    if (stack == nullptr || stack->frames.empty()) continue;
    ++kept[stack];
    if (sightings[i].holder && Fits(blocks[i], sightings[i]))
      held[{stack, *sightings[i].holder}] += {1, static_cast<int64_t>(sightings[i].size)};
  }
  std::vector<std::pair<std::pair<StackRef, uint32_t>, Amount>> ranked(held.begin(), held.end());
  std::ranges::stable_sort(ranked, std::greater(),
                           [](const auto& entry) { return entry.second.bytes; });
  for (const auto& [key, amount] : ranked) {
    if (evidence == Evidence::kLikely &&
        (amount.blocks < kFewestHeldBlocks || 2 * amount.blocks < kept[key.first]))
      continue;
    leads.push_back(
        {.stack = key.first, .evidence = evidence, .position = key.second, .is_of_holder = true});
  }
}

// It is null for a block that is too young to count.
StackRef StackOfKept(const AimedWindow& window, const RawBlock& block) {
  const auto site = window.sites.find(block.stack);
  const double least_age =
      WindowSample{.seconds = static_cast<double>(window.ended_ns - window.began_ns)}.least_age();
  return site == window.sites.end() ||
                 static_cast<double>(window.ended_ns - block.born_ns) < least_age
             ? nullptr
             : site->second.stack;
}

}  // namespace

uint32_t SiteFinder::NumberOf(const StackRef& stack) {
  return numbers_.try_emplace(stack, numbers_.size()).first->second;
}

WindowSample SiteFinder::SampleOf(const WalkJob& job, double busy_share) {
  const AimedWindow& window = job.window;
  const auto seconds_from = [](uint64_t start_ns, uint64_t end_ns) {
    return static_cast<double>(end_ns - start_ns) / 1e9;
  };
  WindowSample sample = {.seconds = seconds_from(window.began_ns, window.ended_ns),
                         .delay = seconds_from(window.ended_ns, job.result.surveyed_ns)};
  // The traps may have left it less time than it was using before.
  sample.untrapped_share = std::max(1 - window.cost / sample.seconds, 0.05);
  sample.pace = std::min(sample.untrapped_share / std::max(busy_share, 0.01), 1.0);
  // Nothing is known of a size that the window did not record.
  for (const auto& [size, rate] : loss_rates_) {
    const auto covers = [size = size](const abi::SizeRange& range) {
      return size >= range.least && std::min<uint64_t>(size, UINT32_MAX) <= range.most;
    };
    if (std::ranges::any_of(window.aims, covers)) sample.loss_rates[size] = rate;
  }

  const std::map<uint64_t, uint64_t> usable = UsableSizes(job);
  std::map<StackId, int64_t> recorded;
  std::set<StackId> of_lost_sizes;
  for (size_t i = 0; i < window.blocks.size(); ++i) {
    const RawBlock& block = window.blocks[i];
    ++recorded[block.stack];
    const auto size = usable.find(block.size);
    const auto site = window.sites.find(block.stack);
    if (size == usable.end() || site == window.sites.end() ||
        !sample.loss_rates.contains(size->second))
      continue;
    const Sighting& sighting = job.result.sightings[i];
    of_lost_sizes.insert(block.stack);
    sample.blocks.push_back({NumberOf(site->second.stack), block.thread, size->second,
                             seconds_from(block.born_ns, window.ended_ns),
                             sighting.is_lost && Fits(block, sighting)});
  }
  for (const StackId id : of_lost_sizes) {
    const AimedWindow::Site& site = window.sites.at(id);
    sample.replaced[NumberOf(site.stack)] += std::max<int64_t>(site.allocs - recorded[id], 0);
  }
  return sample;
}

void SiteFinder::AddLikelyLosses(const WalkJob& job, std::vector<Lead>& leads) {
  const std::set<uint32_t> likely = likely_.Find();
  std::set<std::pair<StackRef, uint32_t>> links;
  for (size_t i = 0; i < job.window.blocks.size(); ++i) {
    const RawBlock& block = job.window.blocks[i];
    const Sighting& sighting = job.result.sightings[i];
    if (!sighting.is_lost || !Fits(block, sighting)) continue;
    const auto number = numbers_.find(StackOfKept(job.window, block));
    if (number != numbers_.end() && likely.contains(number->second) &&
        !number->first->frames.empty())
      links.emplace(number->first, sighting.group);
  }
  for (const auto& [stack, group] : links) leads.push_back({.stack = stack, .position = group});
}

std::vector<Lead> SiteFinder::TakeWalk(const WalkJob& job, double age, double cpu_seconds) {
  const InspectedProcess& result = job.result;
  const bool is_first = walks_++ == 0;
  const double since_last =
      static_cast<double>(result.surveyed_ns - std::exchange(surveyed_ns_, result.surveyed_ns)) /
      1e9;
  const double seconds = std::max(is_first ? age : since_last, 1.0);
  const double busy_share = (cpu_seconds - std::exchange(cpu_seconds_, cpu_seconds)) / seconds;

  std::map<uint64_t, int64_t> lost;
  for (const Block& block : result.lost) {
    if (lost.size() < kMostSizes || lost.contains(block.size)) ++lost[block.size];
  }
  loss_rates_.clear();
  for (const auto& [size, blocks] : lost) {
    if (blocks > lost_[size])
      loss_rates_[size] = static_cast<double>(blocks - lost_[size]) / seconds;
  }
  lost_ = std::move(lost);
  std::map<std::string, int64_t> held;
  holder_rates_.clear();
  for (const Holder& holder : result.process.inventory->holders) {
    if (holder.retained.bytes < kLeastHolderGrowth) break;
    const std::string key = HolderKey(holder);
    held[key] = holder.retained.blocks;
    if (held[key] > held_[key])
      holder_rates_[key] = static_cast<double>(held[key] - held_[key]) / seconds;
  }
  held_ = std::move(held);

  std::vector<Lead> leads;
  if (job.window.blocks.empty() || job.records || is_first) return leads;
  if (numbers_.size() > kMostNumberedSites) {
    numbers_.clear();
    likely_ = {};
  }
  likely_.Add(SampleOf(job, busy_share));
  AddLikelyLosses(job, leads);
  AddHolderLeads(
      job.window.blocks, result.sightings, Evidence::kLikely,
      [&](const RawBlock& block) { return StackOfKept(job.window, block); }, leads);
  return leads;
}

SiteFinder::Aim SiteFinder::AimAt(const Explanation& explanation) const {
  const Inventory& inventory = explanation.inventory;
  const bool rechecks = walks_ % kWalksPerRecheck == 0;
  Aim aim;
  std::set<uint64_t> sizes;
  double rate = 0;  // Of the blocks that have no site.
  for (const BlockGroup& group : inventory.groups) {
    const Amount lost = LossesIn(group);
    const bool is_rest = group.shape == kOtherShape;
    const auto known = loss_rates_.find(group.block_bytes);
    // At the first walk, a few blocks are most likely from the start-up.
    const bool may_go_on =
        walks_ == 1 ? lost.blocks >= 8 || lost.bytes >= kNotableLoss : group.newly_lost.blocks > 0;
    if (!may_go_on || (is_rest ? loss_rates_.empty() : known == loss_rates_.end())) continue;
    const bool is_proven =
        std::ranges::count(group.sites, Evidence::kProven, &GroupSite::evidence) != 0;
    aim.wants_proof |= !group.sites.empty() && !is_proven;
    if (!group.sites.empty() && !rechecks) continue;
    aim.has_question |= group.sites.empty();
    for (const auto& [size, each] : loss_rates_) {
      if ((is_rest || size == known->first) && sizes.insert(size).second) rate += each;
    }
  }
  if (rate > 0)
    aim = {RangesAround(sizes), kLossesPerWindow / rate, aim.has_question, aim.wants_proof};

  double for_holders = walks_ == 1 ? kFirstLookSeconds : 0;
  for (const Holder& holder : inventory.holders) {
    const auto known = holder_rates_.find(HolderKey(holder));
    if (known == holder_rates_.end() || holder.grown_bytes < kLeastHolderGrowth ||
        (!holder.sites.empty() && !rechecks))
      continue;
    for_holders = std::max(for_holders, kAdditionsPerWindow / known->second);
  }
  if (for_holders > 0) aim.sizes = {{0, UINT32_MAX}};
  if (!aim.sizes.empty()) aim.seconds = std::max({aim.seconds, for_holders, kShortestWindow});
  return aim;
}

std::vector<Lead> ProvenLeads(const WalkJob& job, const std::map<uint64_t, StackRef>& proven_blocks,
                              StackTable& stacks) {
  std::map<std::pair<StackRef, SiteId>, Amount> losses;
  const auto add = [&](const StackRef& stack, const Block& block) {
    losses[{stack, block.site}] += {1, static_cast<int64_t>(block.size)};
  };
  for (const auto& [id, block] : job.traced_losses) add(stacks.Get(id), *block);
  // No period records a block that an earlier one has proved lost.
  for (const Block& block : job.result.lost) {
    if (const auto known = proven_blocks.find(block.address); known != proven_blocks.end())
      add(known->second, block);
  }
  std::vector<Lead> leads;
  for (const auto& [key, amount] : losses) {
    leads.push_back({.stack = key.first,
                     .evidence = Evidence::kProven,
                     .position = static_cast<uint32_t>(key.second),
                     .lost = amount});
  }
  if (job.records)
    AddHolderLeads(
        job.sampled, job.result.sightings, Evidence::kProven,
        [&](const RawBlock& block) { return stacks.Get(block.stack); }, leads);
  return leads;
}

}  // namespace mlbpf
