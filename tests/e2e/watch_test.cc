// `mlbpf watch` names who writes to a word, without stopping anyone.
#include <csignal>
#include <list>

#include "absl/strings/str_cat.h"
#include "gmock/gmock.h"
#include "tests/support/capture.h"

namespace mlbpf::test::watch_test {
namespace {

using ::testing::ContainsRegex;
using ::testing::HasSubstr;

class Watch : public testing::Test {
 protected:
  Watch() { target_.AwaitStep(); }

  Command Watching(const Command& arguments) const {
    return Command{Mlbpf(), "watch", absl::StrCat(target_.pid())} + arguments;
  }

  Report ToTheEnd(const Command& arguments) {
    Child watch(Watching(arguments + Command{"--json", "-"}));
    watch.AwaitOutput("Watching");
    EXPECT_EQ(target_.Wait().status, 0);
    const Outcome outcome = watch.Wait();
    return {outcome, Json::parse(outcome.out)};
  }

  Child target_{{Program("stomp/writers")}};
};

TEST_F(Watch, WithAConditionNamesOnlyTheBadLineOfALaterThread) {
  const Report report = ToTheEnd({"g_level", "--when", "value < 0 || value > 100"});
  EXPECT_EQ(report.status, 23) << report.err;
  EXPECT_GT(report.json["writes"], 100);
  ASSERT_EQ(report.json["writers"].size(), 1) << report.err;
  const Json& writer = report.json["writers"][0];
  EXPECT_EQ(writer["count"], 5);
  EXPECT_EQ(writer["uncertain"], false);
  EXPECT_EQ(writer["first"]["new"], -7);
  EXPECT_THAT(writer["first"]["old"].get<int>(), testing::AllOf(testing::Ge(0), testing::Le(100)));
  EXPECT_EQ(writer["stack"][0]["line"], LineOf("stomp/writers.c", "spoil"));
  EXPECT_THAT(Functions(writer["stack"]), testing::IsSupersetOf({"rebel", "start_thread"}));
  EXPECT_EQ(writer["stack_truncated"], false);
  EXPECT_THAT(report.err,
              ContainsRegex("WRITE  [0-9]+ -> -7, by thread [0-9]+\n +spoil +writers.c"));
}

TEST_F(Watch, WithoutOneGroupsEveryWriter) {
  const Report report = ToTheEnd({"g_level"});
  EXPECT_EQ(report.status, 0) << report.err;
  std::vector<int> lines;
  int64_t count = 0;
  for (const Json& writer : report.json["writers"]) {
    lines.push_back(writer["stack"][0]["line"]);
    count += writer["count"].get<int64_t>();
  }
  EXPECT_THAT(lines, testing::UnorderedElementsAre(LineOf("stomp/writers.c", "legal"),
                                                   LineOf("stomp/writers.c", "spoil")));
  EXPECT_EQ(report.json["writes"], count);
}

TEST_F(Watch, TakesASymbolWithAnOffset) {
  const Report report = ToTheEnd({"g_table+16"});
  ASSERT_EQ(report.json["writers"].size(), 1) << report.err;
  const Json& writer = report.json["writers"][0];
  EXPECT_EQ(writer["stack"][0]["line"], LineOf("stomp/writers.c", "table"));
  EXPECT_EQ(writer["first"]["old"], 0);
  EXPECT_EQ(writer["last"]["old"], 1003);
  EXPECT_EQ(writer["last"]["new"], 1004);
}

TEST_F(Watch, SaysWhatIsWrongWithItsArguments) {
  const std::vector<std::pair<Command, const char*>> cases = {
      {{"g_level+1", "--size", "4"}, "is not aligned to 4 bytes"},
      {{"0x1000"}, "not mapped"},
      {{"g_absent"}, "unknown symbol"},
      {{"main"}, "is a function"},
      {{"g_level+x"}, "'x' is not a number"},
      {{"g_level", "--when", "value is odd"}, "does not compare"},
      {{"g_level", "--when", "value > 99999999999"}, "do not fit"}};
  for (const auto& [arguments, message] : cases) {
    const Outcome outcome = Execute(Watching(arguments));
    EXPECT_THAT(outcome.status, testing::AnyOf(2, 125));
    EXPECT_THAT(outcome.err, HasSubstr(message));
  }
  EXPECT_EQ(target_.Wait().status, 0);
}

TEST_F(Watch, SaysWhenNoRegisterIsFreeAndDoesNoHarmWhenKilled) {
  std::list<Child> others;
  for (int i = 0; i < 4; ++i) others.emplace_back(Watching({"g_level"})).AwaitOutput("Watching");
  const Outcome fifth = Execute(Watching({"g_level"}));
  EXPECT_EQ(fifth.status, 125);
  EXPECT_THAT(fifth.err, HasSubstr("no debug register is free"));
  for (Child& other : others) other.Signal(SIGKILL);
  EXPECT_EQ(target_.Wait().status, 0);
}

}  // namespace
}  // namespace mlbpf::test::watch_test
