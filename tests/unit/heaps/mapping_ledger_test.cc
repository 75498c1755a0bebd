#include "heaps/mapping_ledger.h"

#include <sys/mman.h>

#include <random>

#include "gmock/gmock.h"

namespace mlbpf {
namespace {

using ::testing::ElementsAre;
using ::testing::FieldsAre;
using ::testing::IsEmpty;

constexpr HeapId kMappingHeap{3};
constexpr uint64_t kPage = 4096;

AddressRange PageRange(uint64_t first, uint64_t end) { return {first * kPage, end * kPage}; }

class MappingLedgerTest : public ::testing::Test {
 protected:
  FinishedCall Call(SystemCall call, std::array<uint64_t, 4> arguments, uint64_t result,
                    uint64_t stack = 1) {
    now_ += 10;
    return {.call = call,
            .thread = 7,
            .stack = StackId{stack},
            .entered_ns = now_,
            .returned_ns = now_ + 1,
            .arguments = arguments,
            .result = result};
  }
  void Apply(const FinishedCall& call) { ledger_.Apply(call, MappingOwner::kProgram); }
  FinishedCall Map(AddressRange range, uint64_t stack = 1) {
    return Call(SystemCall::kMap, {0, range.size()}, range.start, stack);
  }
  FinishedCall Unmap(AddressRange range) {
    return Call(SystemCall::kUnmap, {range.start, range.size()}, 0);
  }
  std::vector<AddressRange> Ranges() const {
    std::vector<AddressRange> ranges;
    for (const RawBlock& block : ledger_.Blocks()) {
      ranges.push_back({block.address, block.address + block.size});
    }
    return ranges;
  }

  MappingLedger ledger_{kMappingHeap, 8};
  uint64_t now_ = 0;
};

TEST_F(MappingLedgerTest, LengthsRoundUpToPages) {
  Apply(Map({kPage, 3 * kPage + 1}));
  Apply(Unmap({kPage, kPage + 1}));
  EXPECT_THAT(Ranges(), ElementsAre(PageRange(2, 4)));
}

TEST_F(MappingLedgerTest, AHoleLeavesTwoBlocksOfOneSite) {
  Apply(Map(PageRange(10, 20)));
  Apply(Unmap(PageRange(12, 15)));
  EXPECT_THAT(Ranges(), ElementsAre(PageRange(10, 12), PageRange(15, 20)));
  EXPECT_THAT(ledger_.Sites(),
              ElementsAre(FieldsAre(kMappingHeap, StackId{1}, 2, 0, 10 * kPage, 3 * kPage)));
}

TEST_F(MappingLedgerTest, FailedCallsChangeNothing) {
  for (const auto& [word_size, failed] : {std::pair<int, uint64_t>{4, UINT32_MAX}, {8, -1}}) {
    ledger_ = MappingLedger(kMappingHeap, word_size);
    Apply(Map(PageRange(1, 2)));
    for (const SystemCall call :
         {SystemCall::kMap, SystemCall::kUnmap, SystemCall::kRemap, SystemCall::kMoveBreak}) {
      Apply(Call(call, {kPage, kPage, kPage}, failed));
    }
    EXPECT_THAT(Ranges(), ElementsAre(PageRange(1, 2)));
  }
}

TEST_F(MappingLedgerTest, RemapMovesUnlessTheOldPagesAreKept) {
  Apply(Map(PageRange(1, 3)));
  Apply(Call(SystemCall::kRemap, {kPage, 2 * kPage, 4 * kPage, MREMAP_MAYMOVE}, 10 * kPage));
  EXPECT_THAT(Ranges(), ElementsAre(PageRange(10, 14)));
  Apply(Call(SystemCall::kRemap, {10 * kPage, kPage, kPage, MREMAP_MAYMOVE | MREMAP_DONTUNMAP},
             20 * kPage));
  EXPECT_THAT(Ranges(), ElementsAre(PageRange(10, 14), PageRange(20, 21)));
}

TEST_F(MappingLedgerTest, ALateUnmapSparesTheNextOwnerOfItsPages) {
  Apply(Map(PageRange(1, 4), 1));
  FinishedCall slow = Unmap(PageRange(1, 4));
  slow.thread = 8;
  Apply(Map(PageRange(2, 3), 2));
  slow.returned_ns = now_ + 5;
  Apply(slow);
  EXPECT_THAT(Ranges(), ElementsAre(PageRange(2, 3)));
  EXPECT_EQ(ledger_.Sites()[0].allocs, ledger_.Sites()[0].frees);
}

TEST_F(MappingLedgerTest, AWrapperAroundAnotherCountsOnce) {
  FinishedCall outer = Map(PageRange(1, 2), 1);
  Apply(Map(PageRange(1, 2), 2));
  outer.returned_ns = now_ + 5;
  Apply(outer);
  EXPECT_THAT(ledger_.Sites(), ElementsAre(FieldsAre(kMappingHeap, StackId{1}, 1, 0, kPage, 0)));
}

TEST_F(MappingLedgerTest, OtherMappersAreKeptApart) {
  ledger_ = MappingLedger(kMappingHeap, 4);
  ledger_.Apply(Call(SystemCall::kMoveBreak, {100}, 1000), MappingOwner::kAllocator);
  ledger_.Apply(Call(SystemCall::kMoveBreak, {100}, 1100), MappingOwner::kAllocator);
  ledger_.Apply(Call(SystemCall::kMoveBreak, {static_cast<uint32_t>(-30)}, 1200),
                MappingOwner::kAllocator);
  ledger_.Apply(Call(SystemCall::kMoveBreak, {0}, 1170), MappingOwner::kAllocator);
  ledger_.Apply(Map(PageRange(5, 6)), MappingOwner::kAllocator);
  ledger_.Apply(Map(PageRange(6, 7)), MappingOwner::kRuntime);
  EXPECT_THAT(ledger_.AllocatorMemory(), ElementsAre(AddressRange{1000, 1170}, PageRange(5, 6)));
  EXPECT_THAT(ledger_.Blocks(), IsEmpty());
  EXPECT_THAT(ledger_.Sites(), IsEmpty());
}

TEST_F(MappingLedgerTest, AgreesWithATableOfPages) {
  std::mt19937 random(4);
  std::array<uint64_t, 80> expected{};
  for (uint64_t stack = 1; stack < 2000; ++stack) {
    const uint64_t first = random() % 64;
    const uint64_t end = first + 1 + random() % 16;
    const bool map = random() % 2 == 0;
    Apply(map ? Map(PageRange(first, end), stack) : Unmap(PageRange(first, end)));
    std::fill(expected.begin() + first, expected.begin() + end, map ? stack : 0);

    std::array<uint64_t, 80> owners{};
    std::map<StackId, std::pair<int64_t, uint64_t>> live;
    for (const RawBlock& block : ledger_.Blocks()) {
      std::fill_n(&owners[block.address / kPage], block.size / kPage, uint64_t(block.stack));
      ++live[block.stack].first;
      live[block.stack].second += block.size;
    }
    ASSERT_EQ(owners, expected);
    for (const RawSite& site : ledger_.Sites()) {
      ASSERT_THAT(live[site.stack],
                  FieldsAre(site.allocs - site.frees, site.allocated_bytes - site.freed_bytes));
    }
  }
}

}  // namespace
}  // namespace mlbpf
