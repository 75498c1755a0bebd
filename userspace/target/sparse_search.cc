#include "target/sparse_search.h"

#include <linux/kernel-page-flags.h>
#include <unistd.h>

#include <array>
#include <bit>

#include "base/clock.h"

namespace mlbpf {
namespace {

// Reading the page map of this much takes a few milliseconds, so it needs no search.
constexpr uint64_t kCheapToWalk = uint64_t{4} << 30;
// In 16 TiB, this many steps try every multiple of 4 GiB.
constexpr uint64_t kRoundSteps = 4096;

uint64_t WindowBytes() { return PageMap::kWindowPages * PageSize(); }

bool IsSparse(const MemoryArea& area) {
  return area.may_hold_pointers && !area.shared && area.range.size() > 8 * WindowBytes() &&
         area.written_pages * PageSize() < area.range.size() / 16;
}

// The last window, then the first, the middle, the quarters and so on: every window once in
// StepsFor(windows) steps. Some steps give a number past the end.
uint64_t StepsFor(uint64_t windows) { return std::bit_ceil(windows) + 1; }
uint64_t WindowOfStep(uint64_t step, uint64_t windows) {
  if (step == 0) return windows - 1;
  if (--step == 0) return 0;
  const uint64_t level = std::bit_floor(step);
  return (2 * (step - level) + 1) * (std::bit_ceil(windows) / level / 2);
}

}  // namespace

absl::Status SparseSearch::Update(const PageMap& page_map, const std::vector<MemoryArea>& areas,
                                  SearchBudget& budget) {
  std::vector<const MemoryArea*> sparse;
  uint64_t total = 0;
  for (const MemoryArea& area : areas) {
    if (!IsSparse(area)) continue;
    sparse.push_back(&area);
    total += area.range.size();
  }
  std::map<uint64_t, Progress> earlier = std::exchange(areas_, {});
  if (total <= kCheapToWalk) return absl::OkStatus();
  std::ranges::sort(sparse, {}, [](const MemoryArea* area) { return area->range.size(); });
  const absl::Duration start = Uptime();
  for (size_t i = 0; i < sparse.size(); ++i) {
    const MemoryArea& area = *sparse[i];
    Progress& progress = areas_[area.range.start] = std::move(earlier[area.range.start]);
    if (progress.size != area.range.size()) progress = {area.range.size(), progress.windows};
    // Each gets an equal share of what the smaller ones have left.
    const absl::Duration now = Uptime();
    const absl::Duration share = (start + budget.left() - now) / (sparse.size() - i);
    RETURN_IF_ERROR(Search(page_map, area, now + share, progress));
  }
  budget.Spend(Uptime() - start);
  return absl::OkStatus();
}

absl::Status SparseSearch::Search(const PageMap& page_map, const MemoryArea& area,
                                  absl::Duration deadline, Progress& progress) {
  const uint64_t windows = (area.range.size() + WindowBytes() - 1) / WindowBytes();
  const uint64_t found_before = std::exchange(progress.found, 0);
  // A window with pages leads on to its neighbours, which needs no time to be left.
  std::set<uint64_t> seen;
  const auto explore = [&](std::vector<uint64_t> queue) -> absl::Status {
    while (!queue.empty()) {
      const uint64_t window = queue.back();
      queue.pop_back();
      if (window >= windows || seen.contains(window)) continue;
      ASSIGN_OR_RETURN(const uint64_t pages, CountWindow(page_map, area, window));
      if (pages == 0) continue;
      seen.insert(window);
      progress.found += pages;
      queue.insert(queue.end(), {window - 1, window + 1});
    }
    return absl::OkStatus();
  };
  RETURN_IF_ERROR(explore({progress.windows.begin(), progress.windows.end()}));
  // They were all there both before and after smaps counted them.
  progress.confirmed |= std::min(found_before, progress.found) >= area.written_pages;
  // Where the count keeps changing, only a look at every window can decide it.
  const bool trusts_count = progress.confirmed || found_before == 0;
  const auto has_all = [&] { return progress.found >= area.written_pages; };
  const uint64_t steps = StepsFor(windows);
  // The round offsets have been tried in vain, and the time of a later pass is nothing to the rest.
  const bool is_hopeless =
      !progress.complete && progress.next_step >= kRoundSteps && progress.next_step < steps / 16;
  uint64_t taken = 0;
  for (; taken < steps && !(trusts_count && has_all()); ++taken) {
    if (taken >= 2 && (is_hopeless || Uptime() > deadline)) break;
    RETURN_IF_ERROR(explore({WindowOfStep(progress.next_step++ % steps, windows)}));
  }
  progress.confirmed |= progress.next_step >= steps;
  progress.complete = has_all() || taken == steps;
  progress.windows = std::move(seen);
  return absl::OkStatus();
}

absl::StatusOr<uint64_t> SparseSearch::CountWindow(const PageMap& page_map, const MemoryArea& area,
                                                   uint64_t window) {
  const uint64_t start = area.range.start + window * WindowBytes();
  std::array<PageEntry, PageMap::kWindowPages> storage;
  const auto entries = absl::MakeSpan(storage).subspan(0, (area.range.end - start) / PageSize());
  RETURN_IF_ERROR(page_map.Read(start, entries));
  uint64_t pages = 0;
  for (const PageEntry entry : entries) {
    if (entry.bits != 0 && entry.written()) pages += IsCountedBySmaps(entry);
  }
  return pages;
}

// A page that was only read is the kernel's page of zeros. In the page map that looks like one that
// is shared with a parent. In doubt a page is not counted, so that the search goes on.
bool SparseSearch::IsCountedBySmaps(PageEntry entry) {
  if (!entry.present()) return entry.swapped();
  if (entry.exclusive()) return true;
  if (!frame_flags_.valid()) frame_flags_.Reset(open("/proc/kpageflags", O_RDONLY | O_CLOEXEC));
  uint64_t flags = 0;
  return pread(frame_flags_.get(), &flags, sizeof flags, entry.frame() * sizeof flags) > 0 &&
         (flags >> KPF_ANON & 1) != 0;
}

uint64_t SparseSearch::Skip(const MemoryArea& area, uint64_t address) const {
  const auto searched = areas_.find(area.range.start);
  if (searched == areas_.end()) return address;
  const std::set<uint64_t>& windows = searched->second.windows;
  const auto next = windows.lower_bound((address - area.range.start) / WindowBytes());
  if (next == windows.end()) return area.range.end;
  return std::max(address, area.range.start + *next * WindowBytes());
}

uint64_t SparseSearch::UnsearchedBytes(bool was_running) const {
  uint64_t bytes = 0;
  for (const auto& [start, progress] : areas_) {
    if (!progress.complete || (was_running && !progress.confirmed)) bytes += progress.size;
  }
  return bytes;
}

}  // namespace mlbpf
