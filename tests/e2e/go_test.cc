// Go programs, stripped. MLBPF_GO may name another toolchain's `go`.
#include <cstdlib>
#include <string>

#include "absl/strings/str_cat.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "tests/support/inventories.h"
#include "tests/support/pid_namespace.h"
#include "tests/support/runtimes.h"
#include "tests/support/toolchain.h"
#include "tests/support/watched.h"

namespace mlbpf::test::go_test {
namespace {

using absl::StrCat;
using testing::HasSubstr;

class Go : public testing::Test {
 protected:
  std::string Build(const std::string& name, const Command& options = {"-ldflags=-s -w"}) const {
    const char* go = std::getenv("MLBPF_GO");
    RunTool(Command{"env", "GOCACHE=" + BuildPath("go-cache"), "CGO_ENABLED=1", "CC=gcc",
                    go ? go : "go", "build", "-o", scratch_ / name} +
            options + Command{RuntimeSource(name + ".go")});
    return scratch_ / name;
  }

  static std::string FillingLine() {
    return StrCat("sessions.go:", LineOf("runtimes/sessions.go", "fill"));
  }

  const TempDir scratch_;
};

TEST_F(Go, PageFaultsNameTheLineThatFillsAMap) {
  Child server({Build("sessions")});
  server.AwaitOutput("ready");
  const Report report = AttachUntilItGrows(StrCat(server.pid()), {"--heap", "pages"});
  EXPECT_THAT(report.out + report.err,
              testing::ContainsRegex(StrCat(
                  "TOUCHED  about [0-9.]+ MiB\n  main.remember +", FillingLine(),
                  "[^\n]*\n  main.serve +sessions.go:", LineOf("runtimes/sessions.go", "serve"))));
  EXPECT_EQ(SitesIn(report.process(), "main.remember", "pages").at(0)["stack_truncated"], false);
  EXPECT_EQ(LargestPlaceOf(report.process()), "managed-heap");
  EXPECT_THAT(report.out + report.err, HasSubstr("in the Go heap"));
  EXPECT_THAT(SitesIn(report.process(), "main.remember", "go"), testing::IsEmpty());
  EXPECT_NE(report.status, 125) << report.err;
}

TEST_F(Go, SoDoesTheService) {
  if (!InOwnPidNamespace()) return;
  const std::string program = Build("sessions");
  Watched watched({"--interval", "1s"});
  const Child server({program});
  watched.service().mlbpf().AwaitOutput("first touched by main.remember (" + FillingLine() + ")");
  watched.service().mlbpf().AwaitOutput("the Go heap");
}

TEST_F(Go, ALeakThroughCgoIsNamedByItsGoCaller) {
  for (const char* mode : {"-buildmode=exe", "-buildmode=pie"}) {
    const Report report = Trace({}, {Build("cgo", {mode, "-ldflags=-s -w -linkmode=external"})});
    const Json site = SiteIn(report.process(), "main.loseName");
    EXPECT_EQ(site["allocs"], 200);
    EXPECT_EQ(site["stack_truncated"], false);
    EXPECT_THAT(
        report.out + report.err,
        testing::ContainsRegex(StrCat(
            "nothing points to them\n  main.loseName +cgo.go:", LineOf("runtimes/cgo.go", "lose"),
            "[^\n]*\n  main.main.func1 +cgo.go:", LineOf("runtimes/cgo.go", "caller"))))
        << mode;
  }
}

TEST_F(Go, ItsOwnHeapProfileGivesEstimatedSites) {
  Child server({Build("sessions"), "profile"});
  server.AwaitOutput("ready");
  for (const Report& report :
       {Inspect(server.pid()), Attachment(server, {"--heap", "pages"}).Stop()}) {
    double bytes = 0;
    for (const Json& site : SitesIn(report.process(), "main.remember", "go")) {
      EXPECT_EQ(site["estimated"], true);
      EXPECT_THAT(Functions(site["stack"]), testing::Contains("main.serve").Times(1));
      bytes += site["live_bytes"].get<double>();
    }
    // It has made about 200 samples of 100,000 blocks.
    EXPECT_NEAR(bytes, 105e6, 35e6);
    EXPECT_THAT(report.out + report.err,
                testing::ContainsRegex("IN USE  about [^\n]*\n  main.remember +" + FillingLine()));
  }
}

TEST_F(Go, ItsCodeGetsNoReturnProbe) {
  Child server({Build("sessions", {})});
  server.AwaitOutput("ready");
  const Outcome outcome =
      Execute({Mlbpf(), "attach", StrCat(server.pid()), "--duration", "1s", "--returns",
               "trampolines", "--resource", "calls:open=main.serve,close=main.main"});
  EXPECT_EQ(outcome.status, 125);
  EXPECT_THAT(outcome.out + outcome.err,
              HasSubstr("is Go code, whose returns cannot be probed safely"));
}

}  // namespace
}  // namespace mlbpf::test::go_test
