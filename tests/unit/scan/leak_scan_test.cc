// The whole scan, from the roots to the verdicts, on a process that exists only in this test.
#include "scan/leak_scan.h"

#include <cstring>

#include "gmock/gmock.h"

namespace mlbpf {
namespace {

constexpr AddressRange kGlobals = {0x10000, 0x11000};
constexpr AddressRange kBrkHeap = {0x20000, 0x21000};
constexpr AddressRange kMainStack = {0x70000, 0x78000};
constexpr uint64_t kStackPointer = 0x77000;

class FakeTarget : public Target {
 public:
  pid_t pid() const override { return thread.id; }
  absl::StatusOr<std::vector<ThreadState>> ReadThreads(RegisterRefresh) override {
    return std::vector{thread};
  }
  absl::StatusOr<std::unique_ptr<TargetMemory>> OpenMemory() override {
    RETURN_IF_ERROR(failure);
    return std::make_unique<Memory>(*this);
  }
  absl::StatusOr<KernelHeldPointers> ReadKernelHeldPointers() override { return kernel_words; }
  uint64_t MainStackStart() override { return 0; }
  const CodeMap* modules() const override { return nullptr; }
  uint64_t UnsearchedBytes() const override { return 0; }
  bool IsAlive() const override { return is_alive; }

  void Store(uint64_t address, uint64_t word) { std::memcpy(&bytes_[address], &word, sizeof word); }

  ThreadState thread = {.id = 7, .stack_pointer = kStackPointer, .registers = {0}};
  KernelHeldPointers kernel_words;
  uint64_t swapped_bytes = 0;
  absl::Status failure;
  bool is_alive = true;

 private:
  class Memory : public TargetMemory {
   public:
    explicit Memory(const FakeTarget& target) : target_(target) {}

    const std::vector<MemoryArea>& areas() const override { return areas_; }
    UnreadMemory TakeUnread() override { return {target_.swapped_bytes}; }
    absl::Status CheckAlive() const override { return absl::OkStatus(); }
    absl::Status ForEachPiece(AddressRange range, Visitor visit) override {
      if (range.size() > 0) visit(range.start, {&target_.bytes_[range.start], range.size()});
      return absl::OkStatus();
    }
    bool ReadBytes(uint64_t, absl::Span<uint8_t>) override { return false; }
    std::optional<uint64_t> ReadWord(uint64_t address, int size) override {
      if (address >= kMainStack.end) return std::nullopt;
      uint64_t word = 0;
      std::memcpy(&word, &target_.bytes_[address], size);
      return word;
    }

   private:
    static MemoryArea Area(AddressRange range, const char* path, ino_t inode = 0) {
      return {{.range = range, .readable = true, .writable = true, .inode = inode, .path = path},
              true};
    }

    const FakeTarget& target_;
    const std::vector<MemoryArea> areas_ = {Area(kGlobals, "/usr/bin/billing", 1),
                                            Area(kBrkHeap, "[heap]"), Area(kMainStack, "[stack]")};
  };

  std::vector<uint8_t> bytes_ = std::vector<uint8_t>(kMainStack.end);
};

class LeakScan : public testing::TestWithParam<bool> {
 protected:
  static constexpr uint64_t kBlock = kBrkHeap.start + 0x100;

  Verdict Scan() {
    std::vector<Block> blocks = {{kBlock, 64}};
    process_ = {.sites = {Site()}};
    ScanForLeaks(target_,
                 {.every_block_known = true,
                  .exiting = GetParam(),
                  .allocator_memory = {kBrkHeap},
                  .drain =
                      [] {
                        return std::vector<Block>{{kBlock, 64}};
                      }},
                 blocks, process_);
    return blocks[0].verdict;
  }

  FakeTarget target_;
  Process process_;
};

TEST_P(LeakScan, GlobalsLiveFramesRegistersAndTheKernelsWordsAreRoots) {
  EXPECT_EQ(Scan(), Verdict::kDefinitelyLost);
  for (const uint64_t root : {kGlobals.start + 8, kStackPointer + 8}) {
    target_.Store(root, kBlock);
    EXPECT_EQ(Scan(), Verdict::kReachable);
    target_.Store(root, 0);
  }
  target_.thread.registers = {kBlock};
  EXPECT_EQ(Scan(), Verdict::kReachable);
  target_.thread.registers = {0};
  target_.kernel_words.epoll_data = {kBlock};
  EXPECT_EQ(Scan(), Verdict::kReachable);
}

TEST_P(LeakScan, DeadFramesAreNoRootAndFreeMemoryIsNoneAtAnExit) {
  target_.Store(kStackPointer - 0x1000, kBlock);
  EXPECT_EQ(Scan(), Verdict::kDefinitelyLost);
  target_.Store(kBrkHeap.start + 0x800, kBlock);
  EXPECT_EQ(Scan(), GetParam() ? Verdict::kDefinitelyLost : Verdict::kReachable);
}

TEST_P(LeakScan, WhatCannotBeReadLeavesALossUnproven) {
  target_.swapped_bytes = 4096;
  EXPECT_EQ(Scan(), Verdict::kDefinitelyLost);
  EXPECT_TRUE(process_.sites[0].uncertain);
  EXPECT_THAT(process_.scan_note, testing::HasSubstr("in swap was not read"));
  target_.thread.registers.clear();
  EXPECT_EQ(Scan(), Verdict::kPossiblyLost);
}

TEST_P(LeakScan, AnErrorIsAFailureUnlessTheProcessHasEnded) {
  target_.failure = absl::PermissionDeniedError("no right to read it");
  EXPECT_EQ(Scan(), Verdict::kUnjudged);
  EXPECT_TRUE(process_.scan_failed);
  target_.is_alive = false;
  Scan();
  EXPECT_FALSE(process_.scanned || process_.scan_failed);
}

INSTANTIATE_TEST_SUITE_P(RunningAndExiting, LeakScan, testing::Bool());

}  // namespace
}  // namespace mlbpf
