// A stripped program is recorded on one day, and named on another.
#include <filesystem>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "base/fd.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "tests/support/capture.h"
#include "tests/support/child.h"
#include "tests/support/paths.h"
#include "tests/support/toolchain.h"

namespace mlbpf::test::later_names_test {
namespace {

using testing::AllOf;
using testing::HasSubstr;
using testing::Not;

class LaterNames : public testing::Test {
 protected:
  void SetUp() override {
    // With its functions exported, a frame is stored with a name but without a line.
    const std::string program =
        Compile({"g++", "-g", "-rdynamic"}, "reports/containers.cc", dir_ / "shop");
    std::filesystem::create_directory(symbols_);
    RunTool({"objcopy", "--only-keep-debug", program, symbols_ + "/shop.debug"});
    RunTool({"strip", program});
    ASSERT_EQ(Execute({Mlbpf(), "run", "-o", history_, "--", "true"}).status, 0);
    ASSERT_EQ(Execute({Mlbpf(), "run", "-o", history_, "--", program}).status, 23);
    std::filesystem::remove(program);
  }

  const TempDir dir_;
  const std::string symbols_ = dir_ / "symbols";
  const std::string history_ = dir_ / "shop.mlbpf";
  const std::string line_ =
      absl::StrCat("containers.cc:", LineOf("reports/containers.cc", "index"));
};

TEST_F(LaterNames, EveryReaderOfAHistoryTakesThemFromADebugDir) {
  const Json stored =
      Json::parse(Execute({Mlbpf(), "report", history_, "--show-allocs", "--json", "-"}).out);
  const Report report{.json = stored};
  const std::string address = SitesIn(report.process(), "main").at(0)["blocks"][0]["address"];
  const std::string before = ReadFile(history_, 1 << 24).value();
  for (const Command& command : std::vector<Command>{{"report", history_},
                                                     {"diff", history_ + "@first", history_},
                                                     {"show", address, history_},
                                                     {"export", history_, "--format", "html"}}) {
    EXPECT_THAT(Execute(Command{Mlbpf()} + command).out, Not(HasSubstr("containers.cc")))
        << command[0];
    EXPECT_THAT(Execute(Command{Mlbpf()} + command + Command{"--debug-dir", symbols_}).out,
                HasSubstr(command[0] == "show" ? "containers.cc:" : line_))
        << command[0];
  }

  Child web({Mlbpf(), "web", history_, "--debug-dir", symbols_});
  web.AwaitOutput("open that link");
  const std::string link = web.out();
  const std::string route = link.substr(0, link.find('#')) + "api/v1/view/machine";
  EXPECT_THAT(Execute({"curl", "-s", "--noproxy", "*", "--oauth2-bearer",
                       link.substr(link.find('=') + 1, 32), route})
                  .out,
              HasSubstr(line_));
  EXPECT_EQ(ReadFile(history_, 1 << 24).value(), before);
}

TEST_F(LaterNames, TheFileOfAnotherBuildIsRefused) {
  Compile({"g++", "-g", "-O1"}, "reports/containers.cc", symbols_ + "/shop.debug");
  const Outcome outcome = Execute({Mlbpf(), "report", history_, "--debug-dir", symbols_});
  EXPECT_THAT(outcome.out, AllOf(HasSubstr("lose_index"), Not(HasSubstr("containers.cc"))));
  EXPECT_THAT(outcome.err, HasSubstr("shop.debug is refused: it has build id"));
  EXPECT_EQ(outcome.status, 23);
}

}  // namespace
}  // namespace mlbpf::test::later_names_test
