#include "heaps/resource_spec.h"

#include "gmock/gmock.h"

namespace mlbpf {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

TracedFunction FunctionOf(const std::string& spec, const std::string& name) {
  const HeapSpec heap = ParseResourceSpec(spec).value();
  for (const TracedFunction& function : heap.functions) {
    if (function.name == name) return function;
  }
  throw std::runtime_error("no function " + name);
}

TEST(ResourceSpec, TheResultIsTheHandleAndTheFirstArgumentReleasesIt) {
  const std::string spec = "db:open=db_connect,close=db_close";
  EXPECT_EQ(ParseResourceSpec(spec)->name, "db");
  const TracedFunction open = FunctionOf(spec, "db_connect");
  EXPECT_EQ(open.role, abi::kAllocate);
  EXPECT_EQ(open.size + open.out + open.failure + open.flags, 0);
  EXPECT_TRUE(open.may_leave);
  EXPECT_EQ(FunctionOf(spec, "db_close").role, abi::kRelease);
  EXPECT_EQ(FunctionOf(spec, "db_close").address, 1);
}

TEST(ResourceSpec, EveryOptionalPartIsRead) {
  const std::string spec =
      "p: open=a, open=n::B::b ,close=c,resize=r,weight=arg4,out=arg1,handle=arg2,in=libp.so,"
      "fail=-0x10,width=32,";
  EXPECT_EQ(ParseResourceSpec(spec)->library, "libp.so");
  const TracedFunction open = FunctionOf(spec, "n::B::b");
  EXPECT_EQ(open.size, 4);
  EXPECT_EQ(open.out, 1);
  EXPECT_EQ(open.failure, -uint64_t{16});
  EXPECT_TRUE(open.flags & abi::kNarrow);
  EXPECT_EQ(FunctionOf(spec, "c").address, 2);
  EXPECT_EQ(FunctionOf(spec, "r").address, 2);
  EXPECT_EQ(FunctionOf(spec, "r").size, 3);
  EXPECT_EQ(FunctionOf(spec + "resize_weight=arg7", "r").size, 7);
}

TEST(ResourceSpec, ARefusalNamesItsCauseAndGivesAHint) {
  const std::string good = "db:open=a,close=b,";
  const std::pair<std::string, std::string> cases[] = {
      {"", "heap's name"},
      {"open=a,close=b", "heap's name"},
      {"open=n::a,close=b", "heap's name"},
      {"fd:open=a,close=b", "built-in"},
      {"db", "open=FUNCTION is missing"},
      {"db:open=a", "close=FUNCTION is missing"},
      {"db:open=a,clsoe=b", R"("clsoe"; the nearest is "close")"},
      {"db:open=a,close=a", "named twice"},
      {good + "wieght=arg1", R"(the nearest is "weight")"},
      {good + "\033[2J=1", R"(\x1b[2J)"},
      {good + "in=", "no value"},
      {good + "out=arg1,out=arg2", "given twice"},
      {good + "weight=2", "names no argument"},
      {good + "weight=arg0", "names no argument"},
      {good + "handle=arg17", "names no argument"},
      {good + "fail=NULL", "not a number"},
      {good + "fail=99999999999999999999", "not a number"},
      {good + "width=16", "neither 32 nor 64"},
      {good + std::string(5000, ' '), "longer than"},
  };
  for (const auto& [spec, cause] : cases) {
    const absl::Status status = ParseResourceSpec(spec).status();
    EXPECT_TRUE(absl::IsInvalidArgument(status)) << spec;
    EXPECT_THAT(std::string(status.message()), HasSubstr(cause));
    EXPECT_NE(HintOf(status), "") << spec;
  }
}

TEST(NearestNames, FewestEditsComeFirst) {
  EXPECT_THAT(NearestNames("db_conect", {"main", "db_close", "db_connect2", "db_connect", "x"}),
              ElementsAre("db_connect", "db_connect2", "db_close"));
}

}  // namespace
}  // namespace mlbpf
