// Finds the written pages of huge, nearly untouched mappings on kernels before 6.7. Their page map
// can only be read entry by entry, which takes about a second for each TiB.
//
// smaps counts a mapping's written pages, so the search may stop once it has found as many. It
// tries round offsets first, since allocators start their regions there, and the neighbours of what
// it finds. One object serves all passes of a scan, so each pass goes on where the last one
// stopped.
#pragma once

#include <algorithm>
#include <map>
#include <set>
#include <vector>

#include "absl/time/time.h"
#include "target/memory_areas.h"

namespace mlbpf {

// The time that a scan may spend on looking through ranges that turn out to be empty.
class SearchBudget {
 public:
  void StartPass() { left_ = std::max(left_, absl::ZeroDuration()) + absl::Milliseconds(10); }
  void Spend(absl::Duration time) { left_ -= time; }
  absl::Duration left() const { return left_; }

 private:
  absl::Duration left_ = absl::Milliseconds(300);
};

class SparseSearch {
 public:
  // At the start of each pass, with areas that were just read.
  absl::Status Update(const PageMap& page_map, const std::vector<MemoryArea>& areas,
                      SearchBudget& budget);

  // The first address from `address` on at which a written page of the area was seen, or could
  // lie if the area is not searched. It may lie past the area's end.
  uint64_t Skip(const MemoryArea& area, uint64_t address) const;

  // The size of the areas in which the last pass may have missed a page. If the process was
  // running, a new page could have made up the count, so that takes two passes which agree.
  uint64_t UnsearchedBytes(bool was_running) const;

 private:
  struct Progress {
    uint64_t size = 0;
    std::set<uint64_t> windows;  // The numbers of those that held a written page.
    uint64_t next_step = 0;
    uint64_t found = 0;     // Pages, in the last pass.
    bool complete = false;  // The last pass found all that smaps counted, or looked everywhere.
    bool confirmed = false;
  };

  absl::Status Search(const PageMap& page_map, const MemoryArea& area, absl::Duration deadline,
                      Progress& progress);
  absl::StatusOr<uint64_t> CountWindow(const PageMap& page_map, const MemoryArea& area,
                                       uint64_t window);
  bool IsCountedBySmaps(PageEntry entry);

  std::map<uint64_t, Progress> areas_;  // By start.
  Fd frame_flags_;
};

}  // namespace mlbpf
