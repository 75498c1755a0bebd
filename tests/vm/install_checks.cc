// The first boot: the service is installed and put through its paces, and left stopped but enabled,
// with a leaking service beside it for the second.

#include <sys/stat.h>
#include <unistd.h>

#include <csignal>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "tests/support/readme.h"
#include "tests/vm/guest.h"

namespace mlbpf::test {
namespace {

using ::testing::ElementsAre;

constexpr char kInitScript[] = "/etc/init.d/mlbpf";
constexpr char kConfigOfSecondBoot[] = "interval = \"5s\"\n";

using Package = InGuest;
using InitScript = InGuest;

void InstallPackage() { RunTool({"dpkg", "--install", BuildPath("mlbpf.deb")}); }

void AwaitProbed(const Server& server, bool probed = true) {
  AwaitSlowly(absl::StrCat("pid ", server.pid(), probed ? " to get" : " to lose", " its probes"),
              [&] { return HasBreakpoints(server.pid()) == probed; });
}

Outcome AsUser(const std::string& groups, const Command& command) {
  return Execute(Command{"setpriv", "--reuid=1234", "--regid=1234", "--groups", groups} + command);
}

TEST_F(Package, InstallsAndStartsTheServiceAsTheReadmeSays) {
  const std::vector<std::string> commands = ReadmeCommands(/*of_the_service=*/true);
  EXPECT_GE(commands.size(), 4);
  for (const std::string& command : commands) {
    if (command == "./dev package") continue;  // The build has done that.
    Child typed({"sh", "-c", "exec " + absl::StrReplaceAll(command, {{"build/", BuildPath("")}})});
    if (command == "mlbpf web") {
      typed.AwaitOutput("Ctrl-C");
      typed.Signal(SIGINT);
    }
    const Outcome outcome = typed.Wait();
    ASSERT_EQ(outcome.status, 0) << command << "\n" << outcome.err;
  }
  UseInstalledProgram();
  EXPECT_THAT(RunTool({"systemctl", "show", "-pActiveState,UnitFileState,NRestarts", "mlbpf"}),
              ::testing::UnorderedElementsAre("ActiveState=active", "UnitFileState=enabled",
                                              "NRestarts=0"));
  RunTool({"mlbpf", "snapshot", "--name", "first-boot"});
  EXPECT_THAT(RunTool({"stat", "-c", "%a %U:%G", kHistory}), ElementsAre("640 root:mlbpf"));
}

TEST_F(Package, LetsItsGroupReadAndOthersDoNothing) {
  const std::string pid = absl::StrCat(getpid());
  for (const Command& command : std::vector<Command>{{"mlbpf", "status"},
                                                     {"mlbpf", "report"},
                                                     {"mlbpf", "report", kHistory},
                                                     {"mlbpf", "snapshot"},
                                                     {"mlbpf", "ctl", "add", pid},
                                                     {"mlbpf", "ctl", "quit"}}) {
    const Outcome outcome = AsUser("1234", command);
    EXPECT_EQ(outcome.status, 125) << command[1] << ": " << outcome.err;
    EXPECT_EQ(outcome.out, "");
  }
  EXPECT_EQ(AsUser("1234", {"find", "/var/lib/mlbpf", "/run/mlbpf", "!", "-type", "d", "-readable",
                            "-o", "-writable"})
                .out,
            "");

  const Outcome report = AsUser("mlbpf", {"mlbpf", "report", "@first-boot", "--json", "-"});
  EXPECT_THAT(report.out, ::testing::HasSubstr("\"systemd\"")) << report.err;
  EXPECT_EQ(AsUser("mlbpf", {"mlbpf", "ctl", "quit"}).status, 125);
  EXPECT_EQ(AsUser("mlbpf", {"mlbpf", "status"}).status, 0);
}

TEST_F(Package, ReloadsRulesByUnitAndCgroup) {
  Write(kConfig, "interval = \"soon\"\n");
  EXPECT_NE(Execute({"systemctl", "reload", "mlbpf"}).status, 0);
  Write(kConfig, R"(include = ["unit:shop", "cgroup:/work"]
                    exclude = ["cgroup:/work/secret", "unit:till"]
                    pin = ["unit:till"])");
  RunTool({"systemctl", "reload", "mlbpf"});

  Server namesake = Server::AsUnit("shop2");
  Server secret = Server::AsChild("secret", "work/secret");
  Server shop = Server::AsUnit("shop");
  Server till = Server::AsUnit("till");
  Server worker = Server::AsChild("worker", "work/open");
  for (const Server* server : {&shop, &till, &worker}) AwaitProbed(*server);
  RunTool({"mlbpf", "snapshot"});  // It is answered only once the last probe is on.
  for (Server* server : {&namesake, &secret, &shop, &till, &worker}) server->Serve();
  RunTool({"mlbpf", "snapshot"});

  const Report report = AskService({"report"});
  for (const Server* server : {&shop, &till, &worker}) {
    EXPECT_EQ(Served(ProcessIn(report, server->pid())), Server::kOneRequest);
  }
  for (const Server* server : {&namesake, &secret}) {
    EXPECT_EQ(ProcessIn(report, server->pid())["coverage_reason"], "excluded by a rule");
    EXPECT_FALSE(HasBreakpoints(server->pid()));
  }
}

// Each instance of the service is told to probe another target, so any probe on the last is a
// relic.
TEST_F(Package, LeavesTargetsRunningAndUnprobedWhenKilledUpgradedOrStopped) {
  Server killed = Server::AsChild("killed", "work/killed");
  Server upgraded = Server::AsChild("upgraded", "upgraded");
  Server stopped = Server::AsChild("stopped", "stopped");
  AwaitProbed(killed);

  Write(kConfig, "include = [\"cgroup:/upgraded\"]\n");
  kill(MainPid("mlbpf"), SIGKILL);
  killed.Serve();
  AwaitProbed(upgraded);
  EXPECT_FALSE(HasBreakpoints(killed.pid()));

  Write(kConfig, "include = [\"cgroup:/stopped\"]\n");
  InstallPackage();
  AwaitProbed(stopped);
  EXPECT_FALSE(HasBreakpoints(upgraded.pid()));

  EXPECT_GT(CountBpfPrograms(), 0);
  RunTool({"systemctl", "stop", "mlbpf"});
  EXPECT_FALSE(HasBreakpoints(stopped.pid()));
  AwaitSlowly("the programs to be unloaded", [] { return CountBpfPrograms() == 0; });
  for (Server* server : {&killed, &upgraded, &stopped}) server->Serve();
}

TEST_F(Package, IsJoinedByALeakingUnit) {
  Write(kConfig, kConfigOfSecondBoot);
  Write("/etc/systemd/system/drip.service", "[Service]\nExecStart='" + Program("guest/drip") +
                                                "'\n[Install]\nWantedBy=multi-user.target\n");
  RunTool({"systemctl", "enable", "--no-reload", "drip"});
}

TEST_F(InitScript, StartsReloadsAndStopsTheService) {
  RunTool({"cp", "-a", "/package/etc", "/package/usr", "/"});
  Write("/etc/group", "root:x:0:\nmlbpf:x:900:\n");
  UseInstalledProgram();
  EXPECT_EQ(Execute({kInitScript, "status"}).status, 3);
  Write(kConfig, "interval = \"soon\"\n");
  const Outcome refused = Execute({kInitScript, "start"});
  EXPECT_EQ(refused.status, 6);
  EXPECT_THAT(refused.err, ::testing::HasSubstr("interval"));

  Write(kConfig, "include = [\"name:on_signal\"]\n");
  Server server = Server::AsChild("server");
  RunTool({kInitScript, "start"});
  const std::string pid = ReadFile("/run/mlbpf.pid").value();
  AwaitProbed(server);
  RunTool({kInitScript, "start"});
  EXPECT_EQ(ReadFile("/run/mlbpf.pid").value(), pid);
  EXPECT_EQ(Execute({kInitScript, "status"}).status, 0);
  RunTool({"mlbpf", "snapshot", "--name", "first-boot"});
  EXPECT_THAT(RunTool({"stat", "-c", "%a %U:%G", kHistory}), ElementsAre("640 root:mlbpf"));

  Write(kConfig, "include = [\"name:nothing\"]\n");
  RunTool({kInitScript, "reload"});
  AwaitProbed(server, false);
  RunTool({kInitScript, "stop"});
  EXPECT_EQ(Execute({kInitScript, "status"}).status, 3);
  AwaitSlowly("the programs to be unloaded", [] { return CountBpfPrograms() == 0; });
  server.Serve();
}

TEST_F(InitScript, IsJoinedByALeakingService) {
  Write(kConfig, kConfigOfSecondBoot);
  Write("/etc/init.d/zdrip",
        "#!/bin/sh\n[ $1 = stop ] || start-stop-daemon -S -b -x '" + Program("guest/drip") + "'\n");
  chmod("/etc/init.d/zdrip", 0755);
}

}  // namespace
}  // namespace mlbpf::test
