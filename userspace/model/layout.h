// How one heap's live blocks lie in memory.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "model/block.h"

namespace mlbpf {

// Blocks of more than half of `max_size`, up to it. The first class takes all smaller ones too.
struct SizeClass {
  int64_t max_size = 0;
  Amount live;

  bool operator==(const SizeClass&) const = default;
};

// Almost empty pages that this site's small blocks keep in use. Sites that share a page split it.
struct PinnedPages {
  SiteId site{};
  Amount live;  // Its blocks on those pages.
  int64_t page_bytes = 0;

  bool operator==(const PinnedPages&) const = default;
};

struct HeapLayout {
  std::string heap;
  Amount live;
  int64_t resident_bytes = 0;
  int64_t occupied_bytes = 0;           // Of the pages that hold part of a live block.
  int64_t largest_gap_bytes = 0;        // Between two live blocks of one mapping.
  std::vector<SizeClass> size_classes;  // Those in use, smallest first.
  std::vector<PinnedPages> pinned;      // Most pages first.

  bool operator==(const HeapLayout&) const = default;
};

}  // namespace mlbpf
