#include "analysis/touched_losses.h"

#include <algorithm>
#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <span>

#include "model/block.h"

namespace mlbpf {
namespace {

constexpr uint64_t kTouchedBytes = 4096;

// Its header is two words, and it ends with its mapping.
bool HasOwnMapping(const Block& block) {
  const uint64_t header = block.address % kTouchedBytes;
  return (header == 8 || header == 16) && (header + block.size) % kTouchedBytes == 0;
}

}  // namespace

TouchVerdicts JudgeTouches(std::span<const TouchedPage> pages, std::span<const Block> lost) {
  struct Tally {
    int64_t elsewhere = 0;  // Pages that touch no lost block.
    int64_t largest = 0;    // The most pages that it has in one.
    std::set<SiteId> groups;
  };
  TouchVerdicts verdicts;
  std::map<uint32_t, Tally> sites;
  auto page = pages.begin();
  const auto pass_to = [&](uint64_t address) {
    for (; page != pages.end() && page->address + kTouchedBytes <= address; ++page)
      sites[page->site].elsewhere += !page->is_recent;
  };
  for (const Block& block : lost) {
    pass_to(block.address);
    const uint64_t end = block.address + block.size;
    std::optional<uint32_t> of_header;
    std::map<uint32_t, int64_t> inside;
    for (; page != pages.end() && page->address < end; ++page) {
      if (page->address < block.address) {
        of_header = page->site;
      } else if (page->address + kTouchedBytes <= end) {
        ++inside[page->site];
      }
    }
    if (HasOwnMapping(block) && of_header) {
      verdicts.likely.emplace(*of_header, block.site);
    } else if (!inside.empty()) {
      const auto [site, count] =
          *std::ranges::max_element(inside, {}, [](const auto& entry) { return entry.second; });
      if (HasOwnMapping(block)) verdicts.likely.emplace(site, block.site);
      if (2 * count * kTouchedBytes < block.size - kTouchedBytes) continue;
      sites[site].groups.insert(block.site);
      sites[site].largest = std::max(sites[site].largest, count);
    }
  }
  pass_to(UINT64_MAX);
  for (const auto& [site, tally] : sites) {
    if (tally.groups.empty()) continue;
    if (2 * tally.elsewhere > tally.largest) {
      verdicts.reusing.insert(site);
      continue;
    }
    for (const SiteId group : tally.groups) verdicts.likely_unless_reusing.emplace(site, group);
  }
  return verdicts;
}

}  // namespace mlbpf
