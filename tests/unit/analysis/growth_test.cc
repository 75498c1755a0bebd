#include "analysis/growth.h"

#include <functional>

#include "gmock/gmock.h"
#include "gtest/gtest.h"

namespace mlbpf {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;
using enum GrowthPlace;

constexpr int64_t kMiB = 1 << 20;

// A capture of one process with a snapshot each second. A test says what has been added by then.
class GrowthTest : public testing::Test {
 protected:
  Process& Run(const std::function<void(int64_t second)>& describe, int snapshots = 30) {
    for (int i = 0; i < snapshots; ++i) {
      snapshot_ = {.monotonic_ns = ++second_ * uint64_t{1'000'000'000}};
      snapshot_.machine.stats = {.total_bytes = 4000 * kMiB, .available_bytes = 1000 * kMiB};
      snapshot_.processes.push_back({.key = {7}, .allocators = {"glibc"}});
      describe(second_);
      tracker_.Observe(snapshot_);
    }
    return process();
  }

  Process& process() { return snapshot_.processes.front(); }

  Site& AddSite(int stack, int64_t bytes, const char* heap = kMallocHeap) {
    if (!stacks_[stack]) stacks_[stack] = std::make_shared<Stack>();
    const Amount live = {bytes / 1024 + 1, bytes};
    if (heap == std::string(kMallocHeap)) process().totals.live += live;
    return process().sites.emplace_back(Site{.heap = heap, .stack = stacks_[stack], .live = live});
  }
  void Scan(Site& site, int64_t lost_bytes) {
    process().scanned = true;
    site.verdicts = Verdicts{};
    (*site.verdicts)[Verdict::kDefinitelyLost] = {lost_bytes > 0, lost_bytes};
    (*site.verdicts)[Verdict::kReachable] = {1, site.live.bytes - lost_bytes};
  }
  void Use(int64_t ProcessStats::*size, int64_t ProcessStats::*used, int64_t bytes) {
    process().os.vm_bytes += bytes;
    process().os.*size += bytes;
    process().os.*used += bytes;
    process().os.anon_bytes += bytes;
  }
  void UseHeap(int64_t n) { Use(&ProcessStats::heap_bytes, &ProcessStats::heap_used_bytes, n); }
  void UseMappings(int64_t n) {
    Use(&ProcessStats::mapping_bytes, &ProcessStats::mapping_used_bytes, n);
  }

  static std::vector<GrowthPlace> Places(const Growth& growth) {
    std::vector<GrowthPlace> places;
    for (const GrowthPart& part : growth.parts) places.push_back(part.place);
    return places;
  }
  std::vector<GrowthPlace> Places() { return Places(process().growth); }

  Snapshot snapshot_;

 private:
  std::map<int, StackRef> stacks_;
  GrowthTracker tracker_;
  int64_t second_ = 0;
};

TEST_F(GrowthTest, OnlyTheLeakingSiteIsMarkedWhateverItsPosition) {
  Run([&](int64_t t) {
    if (t % 2 == 1) AddSite(1, 50 * kMiB);
    Scan(AddSite(2, t * kMiB), t * kMiB);
    if (t % 2 == 0) AddSite(1, 50 * kMiB);
    UseHeap(t * kMiB);
  });
  EXPECT_TRUE(process().sites[0].growing);
  EXPECT_NEAR(process().sites[0].growth_per_second, kMiB, 1);
  EXPECT_FALSE(process().sites[1].growing);
  EXPECT_THAT(Places(), ElementsAre(kLostBlocks));
  EXPECT_NEAR(process().growth.bytes_per_second, kMiB, 1);
  EXPECT_NEAR(process().growth.seconds_left.value(), 1000, 0.01);
  EXPECT_EQ(process().growth.limit, Limit::kMachine);
}

TEST_F(GrowthTest, TheNearerLimitSetsTheTimeLeft) {
  int64_t room = 200 * kMiB;
  const auto leak = [&](int64_t t) {
    UseHeap(t * kMiB);
    process().cgroup = "/a";
    snapshot_.cgroups = {{"/b", {.limit_bytes = 1}},
                         {"/a", {.limit_bytes = room * 2, .available_bytes = room}}};
  };
  EXPECT_NEAR(Run(leak).growth.seconds_left.value(), 200, 0.01);
  EXPECT_EQ(process().growth.limit, Limit::kCgroup);
  room = 3000 * kMiB;
  EXPECT_NEAR(Run(leak).growth.seconds_left.value(), 1000, 0.01);
  EXPECT_EQ(process().growth.limit, Limit::kMachine);
}

TEST_F(GrowthTest, AnOldLossDoesNotMakeACacheALeak) {
  Run([&](int64_t t) { Scan(AddSite(1, (100 + t) * kMiB), 100 * kMiB); });
  EXPECT_THAT(Places(), ElementsAre(kReachableBlocks));
}

TEST_F(GrowthTest, BlocksAreNotCalledLostWithoutACertainScan) {
  Run([&](int64_t t) { AddSite(1, t * kMiB); });
  EXPECT_THAT(Places(), ElementsAre(kLiveBlocks));
  Run([&](int64_t t) {
    Scan(AddSite(1, t * kMiB), t * kMiB);
    process().sites[0].uncertain = true;
  });
  EXPECT_THAT(Places(), ElementsAre(kLiveBlocks));
}

TEST_F(GrowthTest, TheScanAtTheEndJudgesTheGrowthBeforeIt) {
  Run([&](int64_t t) { AddSite(1, t * kMiB); });
  Run(
      [&](int64_t) {
        process().ended = true;
        Scan(AddSite(1, 30 * kMiB), 30 * kMiB);
      },
      20);
  EXPECT_THAT(Places(), ElementsAre(kLostBlocks));
  EXPECT_FALSE(process().growth.seconds_left.has_value());
}

TEST_F(GrowthTest, ASiteFirstSeenAtTheEndHasNoTrend) {
  Run([&](int64_t t) { AddSite(1, t * kMiB); });
  Run([&](int64_t) {
    process().ended = true;
    AddSite(2, 90 * kMiB);
    AddSite(1, 30 * kMiB);
  });
  EXPECT_FALSE(process().sites[0].growing);
  EXPECT_TRUE(process().sites[1].growing);
}

TEST_F(GrowthTest, ASmallLeakShowsBesideALargeSawtooth) {
  Run([&](int64_t t) {
    Scan(AddSite(1, 1 + t % 7 * kMiB), 0);
    Scan(AddSite(2, t * 16), t * 16);
  });
  EXPECT_THAT(Places(), ElementsAre(kLostBlocks));
  EXPECT_NEAR(process().growth.bytes_per_second, 16, 0.01);
}

TEST_F(GrowthTest, MemoryThatMovesBetweenSitesIsNoGrowthOfTheProcess) {
  Run([&](int64_t t) {
    AddSite(1, t * kMiB);
    AddSite(2, (100 - t) * kMiB);
  });
  EXPECT_TRUE(process().sites[0].growing);
  EXPECT_EQ(process().growth.trend, Trend::kSteady);
}

TEST_F(GrowthTest, ALargeBlockIsNotCountedAgainAsAMapping) {
  Run([&](int64_t t) {
    AddSite(1, t * kMiB);
    UseMappings(t * (kMiB + 4096));
  });
  EXPECT_THAT(Places(), ElementsAre(kLiveBlocks));
}

TEST_F(GrowthTest, SeveralPlacesAreRanked) {
  Run([&](int64_t t) {
    AddSite(1, t * 2 * kMiB);
    UseHeap(t * 5 * kMiB);
    UseMappings(t * 4 * kMiB);
    process().os.fds = t;
  });
  EXPECT_THAT(Places(), ElementsAre(kMappings, kAllocator, kLiveBlocks, kDescriptors));
}

TEST_F(GrowthTest, TheAllocatorIsNotBlamedForAnUntracedHeap) {
  Run([&](int64_t t) {
    process().coverage = Coverage::kCounters;
    UseHeap(t * kMiB);
  });
  EXPECT_THAT(Places(), ElementsAre(kAnonymous));
}

TEST_F(GrowthTest, FirstUseOfAnOldBlockIsNoNewMapping) {
  Run([&](int64_t t) {
    UseMappings(t * kMiB);
    process().os.mapping_bytes = 500 * kMiB;
  });
  EXPECT_THAT(Places(), ElementsAre(kAnonymous));
}

TEST_F(GrowthTest, OnlyTracedMappingsTellAMappingAllocatorFromItsProgram) {
  const auto jemalloc = [&](int64_t t) {
    process().allocators = {"jemalloc"};
    UseMappings(t * kMiB);
  };
  Run(jemalloc);
  EXPECT_THAT(Places(), ElementsAre(kAnonymous));
  Run([&](int64_t t) {
    jemalloc(t);
    AddSite(1, kMiB, kMmapHeap);
  });
  EXPECT_THAT(Places(), ElementsAre(kAllocator));
}

TEST_F(GrowthTest, AResourceGrowsWithoutATimeLeft) {
  Run([&](int64_t t) { AddSite(1, 2 * t, "db"); });
  ASSERT_THAT(Places(), ElementsAre(kResource));
  EXPECT_EQ(process().growth.parts[0].name, "db");
  EXPECT_NEAR(process().growth.parts[0].count_per_second, 2, 1e-6);
  EXPECT_FALSE(process().growth.seconds_left.has_value());
}

TEST_F(GrowthTest, AnotherProgramWithThePidStartsAfresh) {
  Run([&](int64_t t) { UseHeap(t * kMiB); });
  Run([&](int64_t) { process().key.generation = 1; }, 1);
  EXPECT_EQ(process().growth.trend, Trend::kUnknown);
}

TEST_F(GrowthTest, AProcessWithoutStatsIsNotCalledSteady) {
  Run([&](int64_t) { process().coverage = Coverage::kCounters; });
  EXPECT_EQ(process().growth.trend, Trend::kUnknown);
}

TEST_F(GrowthTest, PeaksOutlastTheirSnapshot) {
  Run([&](int64_t t) { process().os.peak_pss_bytes = t == 3 ? 900 : 100; });
  EXPECT_EQ(process().os.peak_pss_bytes, 900);
}

TEST_F(GrowthTest, TheGrowingSlabCacheIsNamed) {
  Run([&](int64_t t) {
    snapshot_.machine.stats.slab_unreclaimable_bytes = t * kMiB;
    snapshot_.machine.slabs = {{"dentry", 1, t * 9 * kMiB}, {"kmalloc-64", 1, t * kMiB}};
  });
  ASSERT_THAT(Places(snapshot_.machine.growth), ElementsAre(kKernelSlab));
  EXPECT_EQ(snapshot_.machine.growth.parts[0].name, "kmalloc-64");
  EXPECT_THAT(Places(), IsEmpty());
}

TEST_F(GrowthTest, TheTracersOwnRecordsAreNoSlabLeak) {
  Run([&](int64_t t) {
    const int64_t blocks = AddSite(1, t * 100 * kMiB).live.blocks;
    snapshot_.machine.stats.slab_unreclaimable_bytes = blocks * 96;
  });
  EXPECT_EQ(snapshot_.machine.growth.trend, Trend::kSteady);
}

}  // namespace
}  // namespace mlbpf
