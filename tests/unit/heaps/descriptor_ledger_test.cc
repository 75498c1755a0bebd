#include "heaps/descriptor_ledger.h"

#include <linux/close_range.h>

#include <filesystem>

#include "gmock/gmock.h"
#include "tests/support/paths.h"

namespace mlbpf {
namespace {

using ::testing::ElementsAre;
using ::testing::FieldsAre;
using ::testing::IsEmpty;
using ::testing::Pair;

constexpr HeapId kDescriptorHeap{2};
constexpr uint64_t kMinusOne = UINT32_MAX;

class DescriptorLedgerTest : public ::testing::Test {
 protected:
  DescriptorLedgerTest() {
    std::filesystem::create_directories(process_.Path("fd"));
    std::filesystem::create_symlink("/bin/true", process_.Path("exe"));
  }

  void Show(int fd, const std::string& target) {
    std::filesystem::create_symlink(target, process_.Path("fd/" + std::to_string(fd)));
  }
  FinishedCall Call(SystemCall call, std::array<uint64_t, 4> arguments, uint64_t result,
                    uint64_t stack = 1) {
    now_ += 10;
    return {.call = call,
            .stack = StackId{stack},
            .entered_ns = now_,
            .returned_ns = now_ + 1,
            .arguments = arguments,
            .result = result};
  }
  void Open(uint64_t fd) { ledger_.Apply(Call(SystemCall::kOpen, {}, fd)); }
  void Close(uint64_t fd, uint64_t result = 0, uint64_t stack = 2) {
    ledger_.Apply(Call(SystemCall::kClose, {fd}, result, stack));
  }
  std::vector<uint64_t> Numbers() const {
    std::vector<uint64_t> numbers;
    for (const RawBlock& block : ledger_.Blocks()) numbers.push_back(block.address);
    return numbers;
  }

  test::TempDir proc_;
  ProcessDir process_{5, proc_.path()};
  DescriptorLedger ledger_{kDescriptorHeap};
  uint64_t now_ = 0;
};

TEST_F(DescriptorLedgerTest, OnlyCallsThatMakeADescriptorAddOne) {
  Open(3);
  Open(kMinusOne);
  FinishedCall pipe = Call(SystemCall::kOpenPair, {}, 0);
  pipe.out = uint64_t{5} << 32 | 4;
  ledger_.Apply(pipe);
  ledger_.Apply(Call(SystemCall::kControl, {3, F_DUPFD_CLOEXEC}, 6));
  ledger_.Apply(Call(SystemCall::kControl, {3, F_GETFL}, 2));
  ledger_.Apply(Call(SystemCall::kSignalFd, {kMinusOne}, 7));
  ledger_.Apply(Call(SystemCall::kSignalFd, {20}, 20));
  ledger_.Apply(Call(SystemCall::kDuplicateOnto, {1, 1}, 1));
  ledger_.Apply(Call(SystemCall::kDuplicateOnto, {3, 4}, 4));
  EXPECT_THAT(Numbers(), ElementsAre(3, 4, 5, 6, 7));
  EXPECT_THAT(ledger_.Sites(), ElementsAre(FieldsAre(kDescriptorHeap, StackId{1}, 6, 1, 6, 1)));
}

TEST_F(DescriptorLedgerTest, CloseRangeClosesUnlessItOnlySetsAFlag) {
  for (const uint64_t fd : {3, 4, 900}) Open(fd);
  ledger_.Apply(Call(SystemCall::kCloseRange, {3, UINT32_MAX, CLOSE_RANGE_CLOEXEC}, 0));
  ledger_.Apply(Call(SystemCall::kCloseRange, {4, UINT32_MAX}, 0));
  EXPECT_THAT(Numbers(), ElementsAre(3));
}

TEST_F(DescriptorLedgerTest, ADoubleCloseNamesAllThreeStacksAfterItsWait) {
  Open(3);
  Close(3);
  Close(3, kMinusOne, 9);
  Close(3, kMinusOne, 9);
  EXPECT_THAT(ledger_.TakeAllDue(now_), IsEmpty());
  now_ += 2'000'000'000;
  const BadRelease release = ledger_.Apply(Call(SystemCall::kOpen, {}, 3)).value();
  EXPECT_EQ(release.kind, MemoryErrorKind::kDoubleFree);
  EXPECT_EQ(release.address, 3);
  EXPECT_EQ(release.stack, StackId{9});
  EXPECT_EQ(release.known.value().block.stack, StackId{1});
  EXPECT_EQ(release.known.value().free_stack, StackId{2});
  EXPECT_EQ(ledger_.TakeAllDue(now_).size(), 1);
}

TEST_F(DescriptorLedgerTest, LegalIdiomsAreNotAccused) {
  Open(3);
  Close(3);
  for (uint64_t fd = 3; fd < 64; ++fd) Close(fd, kMinusOne, 9);
  Close(kMinusOne, kMinusOne);
  Close(kMinusOne, kMinusOne);
  Open(3);
  Close(3, kMinusOne);  // An I/O error.
  EXPECT_THAT(ledger_.TakeAllDue(UINT64_MAX), IsEmpty());
  EXPECT_THAT(Numbers(), IsEmpty());
}

TEST_F(DescriptorLedgerTest, ALateCloseSparesTheNextOwnerOfItsNumber) {
  Open(3);
  FinishedCall slow = Call(SystemCall::kClose, {3}, 0);
  Open(3);
  slow.returned_ns = now_ + 5;
  ledger_.Apply(slow);
  EXPECT_THAT(ledger_.Sites(), ElementsAre(FieldsAre(kDescriptorHeap, StackId{1}, 2, 1, 2, 1)));
  EXPECT_THAT(Numbers(), ElementsAre(3));
}

TEST_F(DescriptorLedgerTest, ReconcileTrustsOnlyALivingProcess) {
  Show(3, "pipe:[77]");
  Open(3);
  Open(4);
  EXPECT_THAT(ledger_.Reconcile(process_), ElementsAre(Pair(3, "pipe:[77]")));
  std::filesystem::remove(process_.Path("exe"));
  std::filesystem::remove(process_.Path("fd/3"));
  EXPECT_THAT(ledger_.Reconcile(process_), ElementsAre(Pair(3, "pipe:[77]")));
  EXPECT_THAT(Numbers(), ElementsAre(3));
}

TEST_F(DescriptorLedgerTest, WhatCameUnseenIsListedUnlessItWasInherited) {
  Show(0, "/dev/tty");
  ledger_.Inherit(process_);
  Show(3, "socket:[5]");
  Show(4, "/etc/hosts");
  ledger_.Reconcile(process_);
  Open(4);  // Its event was still on the way.
  EXPECT_THAT(ledger_.Reconcile(process_),
              ElementsAre(Pair(3, "socket:[5]"), Pair(4, "/etc/hosts")));
  EXPECT_THAT(ledger_.Sites(), ElementsAre(FieldsAre(kDescriptorHeap, StackId{}, 1, 0, 1, 0),
                                           FieldsAre(kDescriptorHeap, StackId{1}, 1, 0, 1, 0)));
  Close(3);
  EXPECT_THAT(Numbers(), ElementsAre(4));
}

}  // namespace
}  // namespace mlbpf
