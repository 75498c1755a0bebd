#include "service/view_points.h"

#include <algorithm>
#include <bit>

#include "absl/strings/str_cat.h"
#include "report/view_stacks.h"

namespace mlbpf {
namespace {

// Each point of a graph costs the loading of a snapshot.
constexpr size_t kGraphPoints = 128;

}  // namespace

const SnapshotSummary* NewestWithBlocks(Summaries all) {
  const auto found =
      std::ranges::find(all.rbegin(), all.rend(), true, &SnapshotSummary::has_blocks);
  return found == all.rend() ? nullptr : &*found;
}

std::string SnapshotInfoText(Summaries all, bool is_service) {
  const SnapshotSummary* blocks = NewestWithBlocks(all);
  return ObjectText({{"snapshot", absl::StrCat(all.back().number)},
                     {"name", NameText(all.back().name)},
                     {"time", absl::StrCat(absl::ToUnixMillis(all.back().time))},
                     {"blocks_at", blocks ? absl::StrCat(blocks->number) : "null"},
                     {"service", is_service ? "true" : "false"}});
}

// Both ends, and the first in each period of the clock. Periods are powers of two, so the choice
// stays the same while a history grows, and its points can be remembered.
void PickPoints(Summaries range, std::set<const SnapshotSummary*>& picked) {
  if (range.empty()) return;
  const auto [first, last] = std::ranges::minmax(range, {}, &SnapshotSummary::time);
  const auto span = static_cast<uint64_t>(absl::ToInt64Milliseconds(last.time - first.time));
  const auto period = static_cast<int64_t>(std::bit_ceil(span / kGraphPoints + 1));
  std::set<int64_t> periods;
  for (const SnapshotSummary& one : range) {
    const bool opens_period = periods.insert(absl::ToUnixMillis(one.time) / period).second;
    if (opens_period || range.size() <= kGraphPoints) picked.insert(&one);
  }
  picked.insert(&range.back());
}

std::string PointText(const SnapshotSummary& one, const SnapshotSummary* previous,
                      const std::string& stats) {
  const bool thinned = previous != nullptr && one.number - previous->number > &one - previous;
  return ObjectText({{"snapshot", absl::StrCat(one.number)},
                     {"time", absl::StrCat(absl::ToUnixMillis(one.time))},
                     {"thinned", thinned ? "true" : "false"},
                     {"figures", stats}});
}

absl::Status NotListed(const Snapshot& snapshot, const std::string& id) {
  return absl::NotFoundError(
      absl::StrCat("snapshot ", snapshot.number, " has no process '", id, "'"));
}

}  // namespace mlbpf
