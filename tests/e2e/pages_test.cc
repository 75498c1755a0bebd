// The heap of fresh pages, under `run` and `attach`.
#include <string>

#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "tests/support/capture.h"
#include "tests/support/child.h"
#include "tests/support/paths.h"

namespace mlbpf::test::pages_test {
namespace {

using testing::HasSubstr;
using testing::IsEmpty;
using testing::Not;

double TouchedMiB(const Json& process, const std::string& function) {
  double bytes = 0;
  for (const Json& site : SitesIn(process, function, "pages")) {
    EXPECT_EQ(site["estimated"], true);
    EXPECT_FALSE(site.contains("verdicts")) << "a fault is no evidence of a loss";
    bytes += site["live_bytes"].get<double>();
  }
  return bytes / (1 << 20);
}

void ExpectFreshPages(const Report& report) {
  const Json& process = report.process();
  EXPECT_NEAR(TouchedMiB(process, "by_hand"), 8, 0.1);
  EXPECT_NEAR(TouchedMiB(process, "by_memset"), 4, 0.1);
  EXPECT_NEAR(TouchedMiB(process, "in_huge_pages"), 12, 0.1);
  EXPECT_NEAR(TouchedMiB(process, "in_a_new_thread"), 2, 0.1);
  EXPECT_NEAR(TouchedMiB(process, "given_back"), 0, 0.1);
  EXPECT_EQ(SitesIn(process, "by_hand", "pages").at(0)["stack"][0]["line"],
            LineOf("budget/fresh_pages.c", "hand"));
  const Json by_memset = SitesIn(process, "by_memset", "pages").at(0);
  EXPECT_EQ(by_memset["stack"][0]["line"], LineOf("budget/fresh_pages.c", "memset"))
      << "the C library's frames are left out";
  EXPECT_EQ(by_memset["stack_truncated"], false);
  EXPECT_THAT(report.out + report.err, HasSubstr("TOUCHED  about 8.0 MiB"));
  EXPECT_EQ(report.status, 0);
}

TEST(Pages, RunNamesWhoFirstTouchedWhatIsStillResident) {
  ExpectFreshPages(Trace({"--heap", "pages"}, {Program("budget/fresh_pages")}));
}

TEST(Pages, SoDoesAttach) {
  Child target({Program("budget/fresh_pages")});
  target.AwaitStep();
  Attachment attachment(target, {"--heap", "pages"});
  target.Step();
  target.AwaitStep();
  ExpectFreshPages(attachment.Stop());
}

TEST(Pages, AreNotRecordedUnlessAskedFor) {
  EXPECT_THAT(SitesIn(Trace({}, {Program("budget/fresh_pages")}).process(), "by_hand", "pages"),
              IsEmpty());
}

TEST(Pages, NeedNoAllocatorThatMlbpfKnows) {
  const Report report = Trace(
      {"--heap", "pages"}, {"/usr/bin/python3", "-c",
                            "import os; kept = [bytes(400) for i in range(10**5)]; os._exit(0)"});
  double bytes = 0;
  for (const Json& site : report.process()["sites"]) {
    if (site["heap"] == "pages") bytes += site["live_bytes"].get<double>();
  }
  EXPECT_GT(bytes, 0.9 * report.process()["os"]["anon_bytes"].get<double>());
  EXPECT_GT(bytes, 30e6);
}

TEST(Pages, AResourceMayStillHaveThatName) {
  const Command resource = {"--resource", "pages:open=malloc,close=free"};
  const Report report = Trace(resource, {Program("budget/fresh_pages")});
  EXPECT_EQ(SiteIn(report.process(), "by_memset", "pages")["estimated"], false);
  EXPECT_THAT(report.out + report.err,
              testing::AllOf(HasSubstr("UNFREED"), Not(HasSubstr("TOUCHED"))));
  const Outcome both =
      Execute(Command{Mlbpf(), "run", "--heap", "pages"} + resource + Command{"--", "true"});
  EXPECT_EQ(both.status, 2);
  EXPECT_THAT(both.err, HasSubstr("a resource of that name"));
}

}  // namespace
}  // namespace mlbpf::test::pages_test
