#include "analysis/earlier_findings.h"

#include "gtest/gtest.h"
#include "tests/support/snapshots.h"

namespace mlbpf::test {
namespace {

Process StintWith(const StackRef& stack, int64_t lost, int64_t reachable) {
  Site site = SiteOf(stack, {lost + reachable, 10 * (lost + reachable)});
  site.verdicts.emplace()[Verdict::kDefinitelyLost] = {lost, 10 * lost};
  (*site.verdicts)[Verdict::kReachable] = {reachable, 10 * reachable};
  return ProcessOf({site});
}

TEST(Carry, LossesAddUpButReachableBlocksDoNot) {
  const StackRef stack = StackOf({{"f"}});
  Process later = StintWith(stack, 2, 5);
  EXPECT_FALSE(CarryFindings(StintWith(stack, 3, 100), later));
  EXPECT_EQ((*later.sites.at(0).verdicts)[Verdict::kDefinitelyLost], (Amount{5, 50}));
  EXPECT_EQ(later.sites[0].live, (Amount{10, 100}));
  EXPECT_EQ(later.totals.live, (Amount{10, 100}));
}

TEST(Carry, ALossAtAnotherSiteIsNewsAndTheOldOneStays) {
  Process later = StintWith(StackOf({{"g"}}), 1, 0);
  EXPECT_TRUE(CarryFindings(StintWith(StackOf({{"f"}}), 3, 0), later));
  EXPECT_EQ(later.sites.at(1).live.blocks, 3);
}

TEST(Carry, OwnersAndDoubtsGoWithTheLosses) {
  Process earlier = StintWith(StackOf({{"owner"}}), 1, 0);
  earlier.sites.push_back(StintWith(StackOf({{"owned"}}), 2, 0).sites[0]);
  earlier.sites[0].owned_losses = {{SiteId{1}, {2, 20}}};
  earlier.sites[0].uncertain = true;
  Process later = StintWith(StackOf({{"other"}}), 0, 1);
  CarryFindings(earlier, later);
  const Site& owner = later.sites.at(1);
  EXPECT_TRUE(owner.uncertain);
  ASSERT_EQ(owner.owned_losses.size(), 1);
  EXPECT_EQ(later.site(owner.owned_losses[0].site).stack, earlier.sites[1].stack);
}

TEST(Carry, RepeatsOfAnErrorAreCountedTogether) {
  Process earlier;
  earlier.errors = {{.kind = MemoryErrorKind::kDoubleFree, .count = 2, .stack = StackOf({{"f"}})}};
  Process later = earlier;
  CarryFindings(earlier, later);
  ASSERT_EQ(later.errors.size(), 1);
  EXPECT_EQ(later.errors[0].count, 4);
}

}  // namespace
}  // namespace mlbpf::test
