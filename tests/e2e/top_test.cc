#include <algorithm>
#include <list>
#include <optional>

#include "absl/strings/str_cat.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "tests/support/listening.h"
#include "tests/support/pid_namespace.h"
#include "tests/support/tenants.h"
#include "tests/support/tmux.h"

namespace mlbpf::test::top_test {
namespace {

using absl::StrCat;
using testing::AllOf;
using testing::ContainsRegex;
using testing::HasSubstr;
using testing::Not;

class Top : public testing::Test {
 protected:
  void StartService(const std::string& address = "127.0.0.1:0") {
    service_.emplace(Attachment::AllPids{}, kOnlyWhatIsAdded + credentials_.Listen(address));
    url_ = UrlOf(service_->mlbpf());
  }
  Command TopCommand() const { return Command{Mlbpf(), "top"} + credentials_.Connect(url_); }

  Credentials credentials_;
  std::optional<Attachment> service_;
  std::string url_;
};

TEST_F(Top, SortsFiltersFollowsAndReachesTheLeakingLineIn80By24) {
  if (!InOwnPidNamespace()) return;
  StartService();
  Tenant leaker(*service_, "leaker");
  Tenant hoarder(*service_, "fifteen-letters");
  leaker.Do("ll");
  hoarder.Do("gg");
  service_->CatchUp();

  const Tmux top(TopCommand());
  top.AwaitText("q quit");
  EXPECT_THAT(top.AwaitText("2.0 KiB"),
              AllOf(ContainsRegex(StrCat("COMMAND\n *", leaker.pid(), " [^\n]* 2.0 KiB +2.0 KiB ")),
                    ContainsRegex("195 KiB +0 B [^\n]* fifteen-letters\n")));
  top.Press({"s", "s"});
  top.AwaitScreen([](const std::string& screen) {
    return testing::Value(screen, ContainsRegex("by live\n.*COMMAND\n[^\n]* fifteen-letters\n"));
  });
  top.Press({"/", "LEAK", "Enter"});
  EXPECT_THAT(top.AwaitText("fifteen-letters", false), HasSubstr(" leaker\n"));

  top.Press({"Enter"});
  const std::string place = StrCat("tenant.c:", LineOf("service/tenant.c", "order"));
  EXPECT_THAT(top.AwaitText("lose_order (" + place + ")"), Not(HasSubstr("lose_invoice")));
  leaker.Do("o");
  top.Press({"n"});
  EXPECT_THAT(top.AwaitText("lose_invoice"), ContainsRegex("300 B +1 +300 B +lose_invoice"));

  top.Press({"Enter"});
  EXPECT_THAT(top.AwaitText("main"), AllOf(HasSubstr("definitely lost: 2.0 KiB in 20 blocks"),
                                           ContainsRegex("lose_order +" + place + "\nmain ")));
  leaker.Do("l");
  service_->CatchUp();
  top.AwaitText("in 30 blocks");
  top.Press({"Left", "Down", "Enter"});
  top.AwaitText("definitely lost: 300 bytes in 1 block");
  leaker.Send("d\n");
  service_->mlbpf().AwaitOutput("DOUBLE FREE");
  top.Press({"Left", "n"});
  top.AwaitText("double-free, 1 time");
  top.Press({"Home", "Enter"});
  EXPECT_THAT(top.AwaitText("Allocated"), ContainsRegex("First freed\n *free_twice"));
  top.Press({"q"});
  EXPECT_THAT(top.AwaitText("ended with"), AllOf(HasSubstr("with 0"), Not(HasSubstr("q quit"))));
}

TEST_F(Top, FollowsResizesScrollsAndReconnects) {
  if (!InOwnPidNamespace()) return;
  std::list<Child> crowd;
  for (int i = 10; i < 40; ++i) {
    crowd.emplace_back(Command{Program("service/tenant"), StrCat("crowd-", i)}).AwaitStep();
  }
  StartService();
  const Tmux top(TopCommand());
  top.AwaitText("crowd-");
  top.Press({"/", "crowd", "Enter", "s", "s", "s", "s"});
  // Four rows are not the table's.
  const auto await_rows = [&](int first, int last) {
    const std::string rows = StrCat("COMMAND\n[^\n]*crowd-", first, "\n.*crowd-", last, "\nEnter ");
    top.AwaitScreen(
        [&](const std::string& all) { return testing::Value(all, ContainsRegex(rows)); });
    EXPECT_EQ(top.Lines().size(), last - first + 1 + 4);
  };
  await_rows(10, 29);
  top.Resize(120, 34);
  await_rows(10, 39);
  top.Resize(80, 10);
  await_rows(10, 15);
  top.Press({"End"});
  await_rows(34, 39);
  top.Resize(12, 2);
  top.AwaitText("mlbpf top: s\nEnter sites");
  top.Resize(80, 24);
  await_rows(20, 39);

  service_.reset();
  EXPECT_THAT(top.AwaitText("DISCONNECTED"), HasSubstr("crowd-39"));
  Child newcomer({Program("service/tenant"), "crowd-38b"});
  newcomer.AwaitStep();
  StartService(StrCat("127.0.0.1:", PortOf(url_)));
  top.AwaitText("crowd-38b");
  top.AwaitText("DISCONNECTED", false);
}

TEST_F(Top, HostileNamesStayTextInTheTerminalTheJsonAndTheLabels) {
  if (!InOwnPidNamespace()) return;
  StartService();
  const TempDir scratch;
  Tenant tenant(*service_, kHostileCommand, HostileTenantIn(scratch));
  tenant.Do("l");
  service_->CatchUp();
  const std::string line = StrCat(LineOf("service/tenant.c", "order"));

  const Tmux top(TopCommand());
  top.Resize(120, 24);
  top.AwaitText(R"(<b>"\\x0a\x1b[2J\xff)");
  top.Press({"Enter"});
  top.AwaitText(R"(<i>"\x0a\x1b[H\xff! (<"\x0a\x1bc\xfe.c:)" + line + ")");
  top.Press({"Enter"});
  top.AwaitText("main");
  top.AwaitText(R"(<"\x0a\x1bc\xfe.c:)" + line);

  const auto curl = [&](const std::string& path) {
    return credentials_.Curl() + Command{"-N", "--oauth2-bearer", Credentials::kToken, url_ + path};
  };
  const auto get = [&](const std::string& path) { return Execute(curl(path)).out; };
  const Json process =
      Json::parse(get(StrCat("/api/v1/report?pid=", tenant.pid()))).at("processes").at(0);
  EXPECT_EQ(process["command"], "<b>\"\\\n\x1b[2J\ufffd");
  EXPECT_THAT(SiteIn(process, "<i>\"\n\x1b[H\ufffd!")["stack"][0]["file"].get<std::string>(),
              testing::EndsWith("/<\"\n\033c\ufffd.c"));
  Child stream(curl("/api/v1/events"));
  stream.AwaitOutput("\n\n");
  const std::string events = stream.out();
  const std::string start = "event: status\ndata: ";
  ASSERT_THAT(events, testing::StartsWith(start));
  const Json status = Json::parse(events.substr(start.size(), events.find("\n\n") - start.size()));
  EXPECT_EQ(status["latest"]["troubled"][0]["command"], process["command"]);

  EXPECT_THAT(get("/metrics"),
              HasSubstr(R"(mlbpf_site_lost_bytes{command="<b>\"\\\\x0a\\x1b[2J\\xff",)"
                        R"(site="<i>\"\\x0a\\x1b[H\\xff! (<\"\\x0a\\x1bc\\xfe.c:)" +
                        line + ")\"} 1000\n"));
}

TEST_F(Top, SaysWhyItCannotStart) {
  const TempDir scratch;
  const Command command = {Mlbpf(), "top", "--connect", scratch / "none.sock"};
  const Outcome piped = Execute(command);
  EXPECT_EQ(piped.status, 2);
  EXPECT_THAT(piped.err, HasSubstr("top needs a terminal"));
  EXPECT_THAT(Tmux(command).AwaitText("ended with 125"), HasSubstr("no service is running"));
}

}  // namespace
}  // namespace mlbpf::test::top_test
