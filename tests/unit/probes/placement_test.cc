#include "probes/placement.h"

#include "arch/x86_decoder.h"
#include "bpf/abi.h"
#include "gmock/gmock.h"
#include "probes/function_exits.h"
#include "tests/unit/probes/fake_code.h"

namespace mlbpf {
namespace {

using ::testing::ElementsAre;
using ::testing::IsEmpty;
using ::testing::Pair;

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

TEST(PlaceEntry, KeepsOffTheInstructionOfOtherToolsReturnProbesWhereThatIsFree) {
  const EntryNeeds needs = {.arguments = {1}, .prefers_moved_stack = true};
  EXPECT_EQ(Place("4154 55 53 c3", needs).address, 2);
  EXPECT_EQ(Place("4154 55 53 c3", needs).stack_moved, 8);
  EXPECT_EQ(Place("53 31ff 55 c3", needs).address, 0);  // The argument is gone by then.
  EXPECT_EQ(Place("53 e800010000 c3", needs).address, 0);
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

TEST(FindExits, KnowsATableOfOffsetsFromAJumpThroughAPointer) {
  FakeCode code({"4801d0 ffe0 c3"});  // add rax,rdx; jmp rax
  EXPECT_THAT(FindExits(code, 0, {})->unknown_jumps, IsEmpty());
  EXPECT_THAT(FindExits(code, 0, {})->table_targets, ElementsAre(0, 3, 5));
}

TEST(FindExits, FollowsJumpsThroughCodeOfUnknownExtent) {
  // je over a return and two bytes that are no instructions; hlt ends the other way.
  FakeCode code({"7403 c3 0606 7501 f4 c3 06"});
  code.ForgetExtents();
  EXPECT_THAT(FindExits(code, 0, {})->returns, ElementsAre(2, 8));
}

TEST(FindExits, NeverFollowsAJumpIntoAnInstruction) {
  FakeCode code({"7401 b8c3c3c3c3 c3"});
  code.ForgetExtents();
  EXPECT_THAT(FindExits(code, 0, {})->returns, ElementsAre(7));
  EXPECT_THAT(FindExits(code, 0, {})->unknown_jumps, ElementsAre(0));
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
