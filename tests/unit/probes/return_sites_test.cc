#include "probes/return_sites.h"

#include <random>

#include "absl/strings/str_cat.h"
#include "arch/x86_decoder.h"
#include "gmock/gmock.h"
#include "probes/min_cut.h"
#include "probes/trap_cost.h"
#include "tests/unit/probes/fake_code.h"

namespace mlbpf {
namespace {

using ::testing::ElementsAre;
using ::testing::UnorderedElementsAre;

// Each site as "ADDRESS [if CONDITION]: RESULT, FRAME+DISTANCE".
std::vector<std::string> SitesOf(FakeCode code, LateStores stores = LateStores::kAny,
                                 double probe_price = 0.01, uint64_t entry_probe = 0) {
  const FunctionExits exits = FindExits(code, 0, {}).value();
  const auto name = [](std::optional<Register> reg) -> std::string {
    for (const char* each : {"rax", "rbx", "rdx", "rdi", "rbp", "rsp"}) {
      if (X86RegisterNamed(each) == reg) return each;
    }
    return reg ? "another" : "0";
  };
  constexpr const char* kConditions[] = {"o", "no", "b", "ae", "e", "ne", "be", "a"};
  std::vector<std::string> sites;
  for (const ReturnSite& site : PlaceReturns({{&exits, 0, entry_probe}}, stores, probe_price)) {
    std::string text = absl::StrCat(site.address);
    if (site.condition != abi::kAlways) {
      absl::StrAppend(&text, " if ", kConditions[site.condition - abi::kFirstCondition]);
    }
    const Ending& ending = site.ending;
    absl::StrAppend(&text, ": ", name(ending.result), ", ", name(ending.frame), "+",
                    ending.distance);
    if (ending.zeroed) absl::StrAppend(&text, ", zeroes ", int{ending.zeroed});
    sites.push_back(text);
  }
  return sites;
}

TEST(PlaceReturns, MovesToTheBranchAfterWhichOnlyTheEpilogueIsLeft) {
  // mov rdx,[rdi]; jne ud2; add rsp,16; mov rax,rdx; pop rbx; ret; ud2
  EXPECT_THAT(SitesOf({"488b17 7509 4883c410 4889d0 5b c3 0f0b"}),
              ElementsAre("3 if e: rdx, rsp+24"));
}

TEST(PlaceReturns, CountsFromTheFramePointerWhereTheEpilogueDoes) {
  EXPECT_THAT(SitesOf({"488b07 7402 c9 c3 f4"}), ElementsAre("3 if ne: rax, rbp+8"));
  // lea rsp,[rbp-8]; pop rbx; pop rbp
  EXPECT_THAT(SitesOf({"488b07 7407 488d65f8 5b 5d c3 f4"}), ElementsAre("3 if ne: rax, rbp+8"));
}

TEST(PlaceReturns, StaysBehindWhateverCouldChangeTheResult) {
  for (const char* between : {"488b07",   // mov rax,[rdi]
                              "89d8 90",  // Half of another register.
                              "b001 90",  // One byte.
                              "58 9090",  // pop rax
                              "4893 90",  // xchg is not understood.
                              "ffd2 90",  // A call.
                              "4801d4",   // add rsp,rdx
                              "f0ff0f"})  // It may be giving up a lock.
  {
    const std::string function = absl::StrCat("7404 ", between, " c3 f4");
    const std::vector<std::string> sites = SitesOf({function.c_str()});
    ASSERT_EQ(sites.size(), 1) << between;
    EXPECT_GT(std::stoi(sites[0]), 2) << between;
  }
}

TEST(PlaceReturns, CoversEveryWayIntoASharedEpilogueAlsoFromAColdPart) {
  // jb cold; load; jne end; xor eax,eax; end: pop rbx; ret.   cold: call rdx; jmp end
  EXPECT_THAT(SitesOf({"723e 488b07 7502 31c0 5b c3", "ffd2 ebc5"}),
              UnorderedElementsAre("5 if ne: rax, rsp+8", "7: 0, rsp+8", "66: rax, rsp+8"));
}

TEST(PlaceReturns, KeepsTheReturnWhereACallFallsIntoIt) {
  EXPECT_THAT(SitesOf({"488b07 7502 ffd2 c3"}), ElementsAre("7: rax, rsp+0"));
}

TEST(PlaceReturns, CoversALandingPadThatNothingJumpsTo) {
  // load; jne ud2; end: ret; ud2; padding; landing pad: xor eax,eax; jmp end
  EXPECT_THAT(SitesOf({"488b07 7501 c3 0f0b 6690 31c0 ebf7"}),
              UnorderedElementsAre("3 if e: rax, rsp+0", "10: 0, rsp+0"));
}

TEST(PlaceReturns, PutsNoSiteInALoop) {
  EXPECT_THAT(SitesOf({"488b00 75fb c3"}), ElementsAre("5: rax, rsp+0"));
}

TEST(PlaceReturns, KeepsTheReturnsOfAFunctionWithAJumpTableButNotWithATailCall) {
  EXPECT_THAT(SitesOf({"488b07 7401 c3 90 ffe2"}), ElementsAre("5: rax, rsp+0"));
  EXPECT_THAT(SitesOf({"488b07 7401 c3 5b ffe2"}), ElementsAre("3 if ne: rax, rsp+0"));
}

TEST(PlaceReturns, PutsNoSiteBeforeTheEntrysProbe) {
  EXPECT_THAT(SitesOf({"90 90 c3"}, LateStores::kAny, 0.01, 1), ElementsAre("1: rax, rsp+0"));
}

TEST(PlaceReturns, UsesFewerProbesWhereEachIsExpensive) {
  const char* function = "488b07 7405 488b00 7501 c3 f4";
  EXPECT_EQ(SitesOf({function}).size(), 2);
  EXPECT_THAT(SitesOf({function}, LateStores::kAny, 10), ElementsAre("10: rax, rsp+0"));
}

TEST(PlaceReturns, KnowsWhatIsStillToBeWrittenIntoTheBlock) {
  const char* zeroes = "488b07 750d 488934fa 48c7400800000000 c3 f4";  // [rdx+rdi*8]; [rax+8] = 0
  EXPECT_THAT(SitesOf({zeroes}, LateStores::kOutsideBlock),
              ElementsAre("3 if e: rax, rsp+0, zeroes 12"));
  EXPECT_THAT(SitesOf({zeroes}, LateStores::kNone), ElementsAre("17: rax, rsp+0"));
  for (const char* store : {"48897008", "0f114008", "48897208"}) {  // The last may be an alias.
    const std::string function = absl::StrCat("488b07 7505 ", store, " c3 f4");
    EXPECT_THAT(SitesOf({function.c_str()}), ElementsAre("3 if e: rax, rsp+0"));
    EXPECT_THAT(SitesOf({function.c_str()}, LateStores::kOutsideBlock),
                ElementsAre("9: rax, rsp+0"));
  }
}

// The processor itself is the oracle: SETcc has the conditions of Jcc, in the same order.
template <int kCondition>
bool ProcessorMeets(uint64_t flags) {
  bool met = false;
  asm volatile(
      "lea -128(%%rsp), %%rsp; push %1; popf; .byte 0x0f, 0x90 + %c2, 0xc0; lea 128(%%rsp), %%rsp"
      : "=a"(met)
      : "r"(flags), "n"(kCondition)
      : "cc");
  return met;
}

TEST(Conditions, AreMetWhenTheProcessorMeetsThem) {
  constexpr uint64_t kArithmeticFlags = 0x8c5;
  const auto check = []<int... kEach>(uint64_t flags, std::integer_sequence<int, kEach...>) {
    EXPECT_THAT((std::vector{abi::meets_condition(flags, abi::kFirstCondition + kEach)...}),
                ElementsAre(ProcessorMeets<kEach>(flags)...))
        << flags;
  };
  for (uint64_t flags = 0; flags <= kArithmeticFlags; ++flags) {
    if ((flags & ~kArithmeticFlags) == 0) check(flags, std::make_integer_sequence<int, 16>());
  }
}

TEST(Guards, AScanKnowsSpareBytesThatMallocHasYetToZero) {
  const abi::Tail before = {.spare = {.words = {0x1234567812345678}}, .header = abi::kSaneHeader};
  const abi::Guard guard = {.unzeroed = abi::hash_spare(&before.spare)};
  EXPECT_TRUE(abi::is_still_unzeroed(&guard, &before, 8));
  for (int byte = 0; byte < abi::kGuardBytes; ++byte) {
    abi::Tail overrun = before;
    overrun.spare.bytes[byte] = 'x' + 1;
    EXPECT_FALSE(abi::is_still_unzeroed(&guard, &overrun, 8)) << byte;
  }
  const abi::Guard settled = {};
  EXPECT_FALSE(abi::is_still_unzeroed(&settled, &before, 8));
}

TEST(MinCut, CostsWhatTheBestOfAllPartitionsDoes) {
  constexpr size_t kNodes = 8;
  std::mt19937 random(1);
  for (int graph = 0; graph < 200; ++graph) {
    struct Edge {
      size_t from, to;
      double cost;
      size_t number;
    };
    MinCut cut;
    while (cut.AddNode() + 1 < kNodes) continue;
    std::vector<Edge> edges(20);
    for (Edge& edge : edges) {
      edge = {random() % kNodes, random() % kNodes, 1.0 + random() % 9};
      edge.number = cut.AddEdge(edge.from, edge.to, edge.cost);
    }
    cut.Solve();
    double found = 0;
    for (const Edge& edge : edges) found += cut.IsCut(edge.number) ? edge.cost : 0;
    double best = MinCut::kUncuttable;
    for (unsigned near = 1; near < 1 << kNodes; near += 4) {  // With the source, without the sink.
      double cost = 0;
      for (const Edge& edge : edges) {
        if ((near >> edge.from & 1) && !(near >> edge.to & 1)) cost += edge.cost;
      }
      best = std::min(best, cost);
    }
    ASSERT_EQ(found, best) << "graph " << graph;
  }
}

TEST(SplitTrapCost, ChargesEachSingleStepOnce) {
  for (const Traps traps : {Traps{300, 0}, Traps{300, 100}, Traps{300, 300}}) {
    const double seconds = 2.0 * traps.all + 10.0 * traps.stepped;
    const TrapCost cost = SplitTrapCost(seconds, traps, 10);
    EXPECT_DOUBLE_EQ(cost.seconds, 2);
    EXPECT_EQ(cost.stepped_weight, 5);
  }
}

}  // namespace
}  // namespace mlbpf
