// Ties large lost blocks to the code that first touched their pages.
//
// A block that glibc has mapped by itself has fresh pages, whose first is touched by the very call
// of malloc. Any other block may have got its pages from a healthy one that was freed, whose site
// then touches new ones. So such a site counts only if next to all that it has touched is lost.
#pragma once

#include <cstdint>
#include <set>
#include <span>
#include <utility>

#include "model/block.h"

namespace mlbpf {

struct TouchedPage {
  uint64_t address = 0;
  uint32_t site = 0;
  bool is_recent = false;  // It was touched after the walk had begun.
};

struct TouchVerdicts {
  // Each is a site, and the group of a lost block that it touched first.
  std::set<std::pair<uint32_t, SiteId>> likely;
  // The same for blocks among others. It holds unless an earlier walk had the site as reusing.
  std::set<std::pair<uint32_t, SiteId>> likely_unless_reusing;
  std::set<uint32_t> reusing;  // These sites have touched memory that is free or in use.
};

// Both are ascending, and the blocks' sites are their groups. `pages` holds the latest fault on
// pages of 4 KiB that are still resident.
TouchVerdicts JudgeTouches(std::span<const TouchedPage> pages, std::span<const Block> lost);

}  // namespace mlbpf
