#include "capture/placement.h"

#include "absl/strings/escaping.h"
#include "absl/strings/str_replace.h"
#include "bpf/abi.h"
#include "capture/x86_decoder.h"
#include "gmock/gmock.h"

namespace mlbpf {
namespace {

using ::testing::ElementsAre;
using ::testing::IsEmpty;
using ::testing::Pair;

constexpr uint64_t kSpacing = 0x40;

// Functions in hexadecimal, one instruction to a word. The Nth is at N * kSpacing.
class FakeCode : public Code {
 public:
  FakeCode(std::initializer_list<const char*> functions, int word_size = 8)
      : word_size_(word_size) {
    for (const char* function : functions) {
      const uint64_t start = bytes_.size();
      bytes_ += absl::HexStringToBytes(absl::StrReplaceAll(function, {{" ", ""}}));
      functions_.push_back({start, bytes_.size()});
      bytes_.resize(start + kSpacing, '\xcc');
    }
  }

  int word_size() const override { return word_size_; }
  std::string Bytes(AddressRange range) const override {
    return range.start < bytes_.size() ? bytes_.substr(range.start, range.size()) : "";
  }
  std::optional<AddressRange> FunctionAt(uint64_t address) const override {
    for (const AddressRange& function : functions_) {
      if (function.Contains(address)) return function;
    }
    return std::nullopt;
  }
  std::string ImportAt(uint64_t slot) override { return slot == 0x146 ? "imported" : ""; }

 private:
  int word_size_;
  std::string bytes_;
  std::vector<AddressRange> functions_;
};

EntrySite Place(const char* function, const EntryNeeds& needs = {{1}}) {
  return PlaceEntry(FakeCode({function}), 0, needs);
}

int In(const char* name) { return abi::kOperandRegister + X86RegisterNamed(name).value(); }

TEST(PlaceEntry, PassesTheNullCheckOnlyIfNullNeedNotBeSeen) {
  const char* function = "4885ff 7402 55 5d c3";  // test rdi,rdi; je ret; push; pop; ret
  EXPECT_EQ(Place(function, {.arguments = {1}, .null_argument = 1}).address, 5);
  EXPECT_EQ(Place(function).address, 3);
  EXPECT_EQ(Place(function, {.arguments = {2}, .null_argument = 2}).address, 3);
  // test edi,edi is also zero for pointers that are not null.
  EXPECT_EQ(Place("85ff 7402 55 5d c3", {.arguments = {1}, .null_argument = 1}).address, 2);
}

TEST(PlaceEntry, FollowsAnArgumentIntoAnotherRegister) {
  const EntrySite site = Place("f30f1efa 4889f8 31ff 53 c3");  // endbr; rax=rdi; edi=0; push
  EXPECT_EQ(site.address, 9);
  EXPECT_THAT(site.operands, ElementsAre(Pair(1, In("rax"))));
}

TEST(PlaceEntry, StaysAtTheStartRatherThanLoseAnything) {
  for (const char* function : {"31ff 53 c3",           // The argument is overwritten.
                               "89f8 31ff 53 c3",      // Only half of it is kept.
                               "40b701 53 c3",         // Its low byte is overwritten.
                               "4897 53 c3",           // xchg is not understood.
                               "488b07 53 c3",         // It is dereferenced.
                               "31ed 53 c3",           // The frame pointer is overwritten.
                               "31c0 53 75fd c3",      // The push is in a loop.
                               "31c0 53 ebfe 06",      // The end is no instruction.
                               "31c0 53 ebff c3 c3"})  // A jump leads into an instruction.
  {
    EXPECT_EQ(Place(function).address, 0) << function;
  }
}

TEST(PlaceEntry, AReturnTrampolineComesBeforeTheStackMoves) {
  const char* function = "4883ec18 e800010000 c3";  // sub rsp,24; call; ret
  EXPECT_EQ(Place(function).address, 4);
  EXPECT_EQ(Place(function).stack_moved, 24);
  EXPECT_EQ(Place(function, {.arguments = {1}, .stack_untouched = true}).address, 0);
}

TEST(PlaceEntry, FindsArgumentsOnTheStack) {
  EXPECT_THAT(Place("53 c3", {{6, 8}}).operands,
              ElementsAre(Pair(6, In("r9")), Pair(8, abi::kOperandStack + 2)));
  EXPECT_THAT(PlaceEntry(FakeCode({"53 c3"}, 4), 0, {{1}}).operands,
              ElementsAre(Pair(1, abi::kOperandStack + 1)));
}

TEST(FindExits, TakesNoOperandByteForAReturn) {
  FakeCode code({"b8c3c3c3c3 7401 c3 c3"});
  EXPECT_THAT(FindExits(code, 0, {})->returns, ElementsAre(7, 8));
}

TEST(FindExits, FollowsTailCallsOnceUnlessTheyAreCovered) {
  FakeCode code({"eb3e", "74be c3"});  // Each jumps to the other.
  EXPECT_THAT(FindExits(code, 0, {})->returns, ElementsAre(kSpacing + 2));
  EXPECT_THAT(FindExits(code, 0, {kSpacing})->returns, IsEmpty());
}

TEST(FindExits, NamesTheImportBehindAStub) {
  FakeCode code({"eb3e", "ff2500010000"});
  EXPECT_THAT(FindExits(code, 0, {})->import_jumps, ElementsAre(Pair(0, "imported")));
  EXPECT_EQ(SkipLeadingJump(code, 0), 0);
}

TEST(FindExits, ReportsJumpsThatItCannotFollow) {
  FakeCode code({"3effe0 ffe0 e900100000"});  // A jump table; jmp rax; a jump to no function.
  EXPECT_THAT(FindExits(code, 0, {})->unknown_jumps, ElementsAre(3, 5));
}

TEST(FindExits, RefusesCodeThatDoesNotDecode) {
  FakeCode code({"c3 06"});
  EXPECT_FALSE(FindExits(code, 0, {}).ok());
  EXPECT_FALSE(FindExits(code, 0x1000, {}).ok());
}

TEST(FindReturnAddresses, FindsDirectAndImportedCallsButNoLookalike) {
  // Calls to the third function, to the stub, through the slot and elsewhere; then a constant.
  FakeCode code({"e87b000000 e836000000 ff1536010000 e800000000 48b8e864000000000000 c3",
                 "ff2500010000", "c3"});
  EXPECT_THAT(FindReturnAddresses(code, {0, 0xc0}, {2 * kSpacing}, "imported"),
              ElementsAre(5, 10, 16));
}

TEST(SkipLeadingJump, SkipsOnlyAFunctionThatIsNothingElse) {
  EXPECT_EQ(SkipLeadingJump(FakeCode({"eb3e", "c3"}), 0), kSpacing);
  EXPECT_EQ(SkipLeadingJump(FakeCode({"90 eb3d", "c3"}), 0), 0);
}

}  // namespace
}  // namespace mlbpf
