#include "store/when.h"

#include <algorithm>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "base/units.h"

namespace mlbpf {
namespace {

absl::StatusOr<int64_t> AtAge(absl::Duration age, std::span<const SnapshotSummary> snapshots) {
  const absl::Time wanted = snapshots.back().time - age;
  const SnapshotSummary& nearest = *std::ranges::min_element(
      snapshots, {},
      [&](const SnapshotSummary& one) { return absl::AbsDuration(one.time - wanted); });
  // A gate on the last hour must not pass on a minute of history.
  const absl::Time oldest = std::ranges::min(snapshots, {}, &SnapshotSummary::time).time;
  if (oldest - wanted > age / 10) {
    return WithHint(
        absl::NotFoundError(absl::StrCat("no snapshot is ", FormatTimeSpan(age),
                                         " older than the last: it spans only ",
                                         FormatTimeSpan(snapshots.back().time - oldest))),
        "The oldest one is @first.");
  }
  return nearest.number;
}

}  // namespace

absl::StatusOr<int64_t> ResolveWhen(const std::string& when,
                                    std::span<const SnapshotSummary> snapshots) {
  if (when.empty()) return absl::InvalidArgumentError("nothing follows the @");
  if (snapshots.empty()) return absl::NotFoundError("the history has no snapshot yet");
  if (when == "first") return snapshots.front().number;
  if (when == "last") return snapshots.back().number;
  if (when.starts_with('-')) {
    ASSIGN_OR_RETURN(const absl::Duration age, ParseDuration(when.substr(1)));
    return AtAge(age, snapshots);
  }
  int64_t number = 0;
  const bool by_number = absl::SimpleAtoi(when, &number);
  for (const SnapshotSummary& snapshot : snapshots) {
    if (by_number ? snapshot.number == number : snapshot.name == when) return snapshot.number;
  }
  const bool thinned = by_number && number > 0 && number < snapshots.back().number;
  return WithHint(
      absl::NotFoundError(thinned ? "snapshot " + when + " was thinned out by --keep"
                                  : "there is no snapshot '" + when + "'"),
      "After the @ goes first, last, an age such as -1h, or a number or name from: mlbpf history");
}

}  // namespace mlbpf
