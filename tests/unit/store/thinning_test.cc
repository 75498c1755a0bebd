#include "store/thinning.h"

#include <set>

#include "gmock/gmock.h"

namespace mlbpf {
namespace {

// A history with room for `room` snapshots, after `count` that are `step` apart.
std::vector<SnapshotSummary> Simulate(int count, absl::Duration step, size_t room) {
  std::vector<SnapshotSummary> kept;
  for (int number = 1; number <= count; ++number) {
    kept.push_back({number, "", absl::FromUnixSeconds(1'700'000'000) + number * step});
    if (kept.size() <= room) continue;
    const std::vector<int64_t> order = ThinningOrder(kept);
    const std::set<int64_t> gone(order.begin(), order.begin() + room / 20 + 1);
    std::erase_if(kept, [&](const SnapshotSummary& one) { return gone.contains(one.number); });
  }
  return kept;
}

TEST(Thinning, KeepsEveryMinuteOfTheLastHourAndEveryHourOfTheWeek) {
  for (const int seconds : {60, 25}) {
    const auto kept = Simulate(8 * 24 * 3600 / seconds, absl::Seconds(seconds), 260);
    std::set<int64_t> minutes, hours;
    for (const SnapshotSummary& one : kept) {
      minutes.insert(absl::ToUnixSeconds(one.time) / 60);
      hours.insert(absl::ToUnixSeconds(one.time) / 3600);
    }
    for (int ago = 0; ago <= 60; ++ago)
      EXPECT_TRUE(minutes.contains(*minutes.rbegin() - ago)) << ago;
    for (int ago = 0; ago <= 168; ++ago) EXPECT_TRUE(hours.contains(*hours.rbegin() - ago)) << ago;
  }
}

TEST(Thinning, ASmallHistoryKeepsBothEndsAndIsDenserNearTheEnd) {
  const auto kept = Simulate(1000, absl::Milliseconds(10), 10);
  EXPECT_EQ(kept.front().number, 1);
  EXPECT_EQ(kept.back().number, 1000);
  EXPECT_GT(kept[5].number, 700);
  EXPECT_LT(kept[1].number, 900);
}

TEST(Thinning, SparesNamedSnapshotsAndTheNewestWhateverTheClockDid) {
  const auto at = absl::FromUnixSeconds;
  const std::vector<SnapshotSummary> list = {
      {1, "", at(900)}, {2, "deploy", at(5)}, {3, "", at(5)}, {4, "", at(5)}};
  EXPECT_THAT(ThinningOrder(list), testing::ElementsAre(3, 1));
}

}  // namespace
}  // namespace mlbpf
