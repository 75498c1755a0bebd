#include "analysis/layout.h"

#include <random>
#include <set>

#include "gmock/gmock.h"
#include "gtest/gtest.h"

namespace mlbpf {
namespace {

using testing::ElementsAre;

constexpr int64_t kPage = 4096;
constexpr uint64_t kBase = 1 << 20;

class LayoutTest : public testing::Test {
 protected:
  void Add(uint64_t offset, uint64_t size, uint32_t site) {
    (site == 2 ? others_ : blocks_)
        .push_back({.address = kBase + offset, .size = size, .site = SiteId{site}});
  }
  std::vector<HeapLayout> Measure() {
    return MeasureLayouts(process_, blocks_, others_, regions_, kPage);
  }

  Process process_ = {.allocators = {"glibc"},
                      .sites = {{}, {}, {.heap = "pool"}, {.heap = kFdHeap}}};
  std::vector<Block> blocks_;
  std::vector<Block> others_;
  std::vector<MemoryRegion> regions_ = {{{kBase, kBase + 1000 * kPage}, 900 * kPage, true}};
};

TEST_F(LayoutTest, SmallBlocksFarApartPinTheirPages) {
  for (int i = 0; i < 100; ++i) Add(i * 4 * kPage, 24, 1);
  Add(500 * kPage, 10 * kPage + 8, 0);
  const HeapLayout layout = Measure().at(0);
  EXPECT_EQ(layout.live, (Amount{101, 2400 + 10 * kPage + 8}));
  EXPECT_EQ(layout.resident_bytes, 900 * kPage);
  EXPECT_EQ(layout.occupied_bytes, 111 * kPage);
  EXPECT_EQ(layout.largest_gap_bytes, 104 * kPage - 24);
  EXPECT_THAT(layout.size_classes,
              ElementsAre(SizeClass{32, {100, 2400}}, SizeClass{65536, {1, 10 * kPage + 8}}));
  EXPECT_THAT(layout.pinned, ElementsAre(PinnedPages{SiteId{1}, {100, 2400}, 100 * kPage}));
}

TEST_F(LayoutTest, PackedSmallBlocksPinNothing) {
  for (int i = 0; i < 128 * 100; ++i) Add(i * 32, 24, 1);
  EXPECT_THAT(Measure().at(0).pinned, ElementsAre());
}

TEST_F(LayoutTest, SitesSplitAPageAndABlockOnTwoPagesCountsOnce) {
  Add(0, 16, 0);
  Add(kPage - 8, 16, 1);
  EXPECT_THAT(Measure().at(0).pinned, ElementsAre(PinnedPages{SiteId{1}, {1, 16}, kPage * 3 / 2},
                                                  PinnedPages{SiteId{0}, {1, 16}, kPage / 2}));
}

TEST_F(LayoutTest, AGapNeverCrossesMappingsAndANeighbourIsNotCounted) {
  regions_.push_back({{kBase + 5000 * kPage, kBase + 6000 * kPage}, 1000 * kPage});
  Add(0, 16, 0);
  Add(5000 * kPage + 16, 40 * kPage, 0);
  EXPECT_EQ(Measure().at(0).largest_gap_bytes, 0);
  EXPECT_EQ(Measure().at(0).resident_bytes, 941 * kPage);
}

TEST_F(LayoutTest, APoolInsideABlockIsAHeapOfItsOwnAndHandlesAreNone) {
  others_.push_back({.address = 3, .size = 1, .site = SiteId{3}});
  Add(0, 100 * kPage, 0);
  Add(0, 64, 2);
  Add(9 * kPage, 64, 2);
  const std::vector<HeapLayout> layouts = Measure();
  ASSERT_EQ(layouts.size(), 2);
  EXPECT_EQ(layouts[1].heap, "pool");
  EXPECT_EQ(layouts[1].resident_bytes, 10 * kPage);

  others_.push_back({.address = 1, .size = 9, .site = SiteId{2}});
  EXPECT_EQ(Measure().size(), 1);
}

TEST_F(LayoutTest, OccupiedPagesEqualACountOfEveryPage) {
  std::mt19937 random(1);
  std::set<uint64_t> pages;
  for (uint64_t at = 0; at < 990 * kPage; at += random() % 2 * (random() % 9000)) {
    const uint64_t size = 1 + random() % (random() % 4 == 0 ? 12000 : 100);
    Add(at, size, random() % 5 == 0 ? static_cast<uint32_t>(kHiddenSite) : 0);
    for (uint64_t page = at / kPage; page * kPage < at + size; ++page) pages.insert(page);
    at += size;
  }
  EXPECT_EQ(Measure().at(0).occupied_bytes, pages.size() * kPage);
}

}  // namespace
}  // namespace mlbpf
