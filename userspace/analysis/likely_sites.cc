#include "analysis/likely_sites.h"

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <map>
#include <set>
#include <tuple>
#include <utility>
#include <vector>

namespace mlbpf {
namespace {

// A leak's rate varies, so the windows may have met this many times its average.
constexpr double kUnevenness = 1.5;
// Allocators do not hand out addresses at random, so reuse is taken to be this much more common.
constexpr double kReuseMargin = 3;
constexpr double kChanceOfReuse = 1e-3;
constexpr double kChanceOfMissingTheLeak = 5e-3;
constexpr int kMomentsPerWindow = 50;
// In one short window the process may hardly have run, so several sites need several windows.
constexpr double kLossesForSeveralSites = 30;

// The chance that a Poisson variable with that mean is at most `count`.
double ChanceOfAtMost(int64_t count, double mean) {
  if (mean <= 0) return 1;
  double sum = 0;
  double log_term = -mean;
  for (int64_t k = 0; k <= count; log_term += std::log(mean / static_cast<double>(++k)))
    sum += std::exp(log_term);
  return sum;
}

}  // namespace

void LikelySites::Tally::Add(const Tally& other) {
  fewest_losses += other.fewest_losses;
  losses += other.losses;
  untrapped_losses += other.untrapped_losses;
  for (const auto& [site, counts] : other.sites) {
    SiteCounts& sum = sites[site];
    sum.kept += counts.kept;
    sum.lost += counts.lost;
    sum.replaced += counts.replaced;
    sum.by_reuse += counts.by_reuse;
    sum.moments += counts.moments;
    sum.windows_with_losses += counts.windows_with_losses;
  }
}

void LikelySites::Add(const WindowSample& window) {
  std::map<uint64_t, Tally> tallies;
  for (const auto& [size, rate] : window.loss_rates) {
    const double expected = rate * (window.seconds - window.least_age());
    tallies[size] = {.fewest_losses = expected * window.pace,
                     .losses = expected,
                     .untrapped_losses = expected * window.untrapped_share};
  }
  const auto counts = [&](const WindowSample::Block& block) {
    return block.age >= window.least_age() && tallies.contains(block.size);
  };
  // An address goes back to the thread that freed it.
  std::map<std::pair<uint64_t, uint32_t>, double> kept;
  std::set<std::tuple<uint64_t, uint32_t, int>> moments;
  for (const WindowSample::Block& block : window.blocks) {
    if (counts(block)) ++kept[{block.size, block.thread}];
  }
  for (const WindowSample::Block& block : window.blocks) {
    if (!counts(block)) continue;
    Tally& tally = tallies[block.size];
    SiteCounts& site = tally.sites[block.site];
    ++site.kept;
    site.lost += block.is_lost;
    const auto moment = static_cast<int>(kMomentsPerWindow * block.age / window.seconds);
    site.moments += block.is_lost && moments.emplace(block.size, block.site, moment).second;
    // An address that has stood still for so long changes hands about once in each such time. Each
    // time it goes to one of those that keep a block, of which the leak is only a part.
    const double share_of_leak =
        (kUnevenness * tally.losses + 1) / kept[{block.size, block.thread}];
    site.by_reuse += std::min(share_of_leak * (1 + window.delay / block.age), 1.0);
  }

  Tally pooled;
  for (const auto& [size, tally] : tallies) pooled.Add(tally);
  const auto complete = [&](Tally& tally) {
    for (auto& [site, sums] : tally.sites) {
      if (const auto replaced = window.replaced.find(site); replaced != window.replaced.end())
        sums.replaced = replaced->second;
      sums.windows_with_losses = sums.lost > 0;
    }
    return tally;
  };
  all_sizes_.Add(complete(pooled));
  for (auto& [size, tally] : tallies) by_size_[size].Add(complete(tally));
}

void LikelySites::Tally::FindIn(std::set<uint32_t>& found) const {
  int64_t all_lost = 0;
  std::vector<uint32_t> beyond_reuse, losing_most;
  for (const auto& [site, counts] : sites) {
    all_lost += counts.lost;
    if (counts.lost < 2) continue;
    if (1 - ChanceOfAtMost(counts.lost - 1, kReuseMargin * counts.by_reuse) < kChanceOfReuse)
      beyond_reuse.push_back(site);
    // A hot site may be the leak too, if it loses blocks about as often as the leak does.
    const bool loses_often =
        2 * counts.lost >= counts.kept &&
        2 * counts.moments >= std::min<double>(fewest_losses, kMomentsPerWindow);
    if (loses_often || 2 * counts.lost >= counts.kept + counts.replaced)
      losing_most.push_back(site);
  }
  // A twin that hands each of its addresses on to the leak looks just like it. Then the two seem to
  // have lost twice as much as the leak has, and neither is named. The probes may have slowed the
  // leak, which must not pass for room for a second one.
  const auto can_all_be_guilty = [&](const std::vector<uint32_t>& some) {
    double sum = 0;
    for (const uint32_t site : some) sum += static_cast<double>(sites.at(site).lost);
    return some.size() == 1 ||
           (untrapped_losses >= kLossesForSeveralSites && sum <= 1.1 * untrapped_losses);
  };
  std::vector<uint32_t> named;
  if (can_all_be_guilty(beyond_reuse)) named = beyond_reuse;

  for (const auto& [site, counts] : sites) {
    // One burst of losses after a window could take a few addresses of any site.
    const bool is_repeated =
        counts.lost >= 8 || (counts.lost >= 4 && counts.windows_with_losses >= 2);
    const auto lost = static_cast<double>(counts.lost);
    if (!is_repeated || lost > kUnevenness * losses + 4) continue;
    const bool loses_all =
        10 * counts.lost >= 9 * (counts.kept + counts.replaced) && can_all_be_guilty(losing_most);
    // Such a burst also takes what a site has left deep in a free list, which dates from a few
    // moments.
    const bool is_spread = counts.moments >= 8 &&
                           2 * counts.moments >= std::min<int64_t>(counts.lost, kMomentsPerWindow);
    const bool must_be_the_leak =
        is_spread && 4 * counts.lost >= 3 * counts.kept && lost >= fewest_losses / 2 &&
        ChanceOfAtMost(all_lost - counts.lost, fewest_losses) < kChanceOfMissingTheLeak;
    if ((loses_all || must_be_the_leak) && std::ranges::count(named, site) == 0)
      named.push_back(site);
  }
  if (can_all_be_guilty(named)) found.insert(named.begin(), named.end());
}

std::set<uint32_t> LikelySites::Find() const {
  std::set<uint32_t> found;
  for (const auto& [size, tally] : by_size_) tally.FindIn(found);
  if (by_size_.size() > 1) all_sizes_.FindIn(found);
  return found;
}

}  // namespace mlbpf
