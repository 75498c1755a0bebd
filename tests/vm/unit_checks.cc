// The installed unit can do all that the service does in the foreground. These checks start it, and
// leave it stopped and configured as they found it.
#include <filesystem>

#include "absl/strings/str_cat.h"
#include "tests/support/verdicts.h"
#include "tests/vm/guest.h"

namespace mlbpf::test {
namespace {

using InstalledUnit = InGuest;

constexpr char kSavedConfig[] = "/run/mlbpf.toml.saved";
const Command kAsAnotherUser = {"setpriv", "--reuid=1234", "--regid=1234", "--clear-groups"};

void TraceByService(const Child& target) {
  RunTool({"mlbpf", "ctl", "add", absl::StrCat(target.pid())});
}

void AwaitInJournal(const std::string& text) {
  Child({"journalctl", "-b", "-f", "-n", "all", "-u", "mlbpf"}).AwaitOutput(text);
}

TEST_F(InstalledUnit, StartsBeforeItsHostNameAndItsGroupResolve) {
  std::filesystem::copy_file(kConfig, kSavedConfig);
  Write("/run/token", "secret");
  Write(kConfig, R"(include = ["name:nothing"]
                    interval = "2s"
                    group = "operators"
                    listen = "late.test:464"
                    token-file = "/run/token")");
  RunTool({"systemctl", "start", "mlbpf"});
  Write("/etc/hosts", "127.0.0.1 localhost late.test\n");
  Write("/etc/group", ReadFile("/etc/group").value() + "operators:x:777:\n");
  AwaitInJournal("Listening on http://late.test:464");
  AwaitInJournal("The group operators can now read");
  RunTool({"mlbpf", "status", "--connect", "http://late.test:464", "--token-file", "/run/token"});
  EXPECT_THAT(RunTool({"stat", "-c", "%a %U:%G", kHistory}),
              ::testing::ElementsAre("640 root:operators"));
}

TEST_F(InstalledUnit, NamesTheLinesOfAnotherUsersStrippedPrograms) {
  const auto install = [](const std::string& name, const std::string& path) {
    std::filesystem::create_directories(std::filesystem::path(path).parent_path());
    std::filesystem::copy_file(Program("guest/" + name), path);
  };
  install("drip_1", "/home/ada/drip");
  install("drip_1.debug", "/home/ada/drip_1.debug");
  install("drip_1", "/tmp/ada/drip");
  install("drip_1.debug", "/tmp/ada/.debug/drip_1.debug");
  install("drip_2", "/opt/ada/drip");
  install("drip_2.debug", "/usr/lib/debug/.build-id/d2/00c0ffee00c0ffee.debug");
  const Command folders = {"/home/ada", "/tmp/ada", "/opt/ada"};
  RunTool(Command{"chown", "-R", "1234:1234"} + folders);
  RunTool(Command{"chmod", "-R", "go="} + folders);
  std::vector<std::unique_ptr<Child>> drips;
  for (const std::string& folder : folders) {
    const std::string program = folder + "/drip";
    const Child& drip =
        *drips.emplace_back(std::make_unique<Child>(kAsAnotherUser + Command{program}));
    Await("the exec", [&] {
      return std::filesystem::read_symlink(absl::StrCat("/proc/", drip.pid(), "/exe")) == program;
    });
    TraceByService(drip);
  }
  for (const auto& drip : drips) {
    Json process;
    AwaitSlowly("a site", [&] {
      const Report report = AskService({"report"});
      for (const Json& each : report.json["processes"]) {
        if (each["pid"] == drip->pid()) process = each;
      }
      return process.contains("sites") && process["sites"].size() >= 2;
    });
    const Json stack = SiteIn(process, "forget_invoice")["stack"];
    EXPECT_EQ(stack[0]["line"], LineOf("guest/drip.c", "leak")) << stack;
  }
}

TEST_F(InstalledUnit, ScansAnotherUsersColdFileAndReservedTerabytes) {
  RunTool({"dd", "if=/dev/zero", "of=/home/ada/cold", "bs=1M", "count=32", "oflag=direct"});
  RunTool({"chown", "1234", "/home/ada/cold"});
  const auto cached = [] { return RunTool({"fincore", "-nbo", "PAGES", "/home/ada/cold"}); };
  Child file(kAsAnotherUser + Command{Program("guest/far_pages"), "file", "/home/ada/cold"});
  Child sparse(kAsAnotherUser + Command{Program("guest/far_pages"), "round"});
  for (Child* target : {&file, &sparse}) {
    target->AwaitOutput("ready");
    TraceByService(*target);
  }
  RunTool({"mlbpf", "snapshot"});
  for (Child* target : {&file, &sparse}) {
    target->Send("go\n");
    target->AwaitOutput("done");
  }
  RunTool({"mlbpf", "snapshot"});
  const Report report = AskService({"report"});
  for (const Child* target : {&file, &sparse}) {
    const Json& process = ProcessIn(report, target->pid());
    ASSERT_EQ(process["scan_note"], nullptr);
    EXPECT_EQ(LostBlocks(SiteIn(process, "lose_control")), 1);
    EXPECT_EQ(LostBlocks(SiteIn(process, "hold_at")), 0);
  }
  // The target's own fault has read ahead a little.
  EXPECT_LT(std::stoi(cached().at(0)), 1024);
}

TEST_F(InstalledUnit, LosesNoSnapshotToAnOpenQuery) {
  const auto numbers = [](const std::string& source) {
    std::vector<int> all;
    const Report list = AskService({"history", source});
    for (const Json& snapshot : list.json["snapshots"]) all.push_back(snapshot["snapshot"]);
    return all;
  };
  Child query({"setpriv", "--reuid=1234", "--regid=1234", "--groups=777",
               Program("guest/open_query"), kHistory});
  query.AwaitStep();
  const int first = numbers("@last").back();
  AwaitInJournal(absl::StrCat("snapshot ", first + 5, ":"));
  RunTool({"systemctl", "stop", "mlbpf"});
  RunTool({"cp", kHistory, "/run/copy.mlbpf"});
  const std::vector<int> saved = numbers("/run/copy.mlbpf");
  EXPECT_GT(saved.back(), first + 5);
  EXPECT_EQ(saved.back(), std::ssize(saved));
  EXPECT_EQ(query.Wait().status, 0);
  const std::string log = Execute({"journalctl", "-b", "-u", "mlbpf"}).out;
  EXPECT_THAT(log, ::testing::Not(::testing::HasSubstr("not saved")));
  EXPECT_THAT(RunTool({"systemctl", "show", "-pResult", "mlbpf"}),
              ::testing::ElementsAre("Result=success"));
}

TEST_F(InstalledUnit, RunsOnWalksAloneWhereBpfIsUnavailable) {
  RunTool({"cp", kSavedConfig, kConfig});
  // It lasts until the reboot.
  std::filesystem::create_directories("/run/systemd/system/mlbpf.service.d");
  Write("/run/systemd/system/mlbpf.service.d/no-bpf.conf", "[Service]\nSystemCallFilter=~bpf\n");
  RunTool({"systemctl", "daemon-reload"});
  RunTool({"systemctl", "start", "mlbpf"});
  AwaitInJournal("The service runs on walks alone");
  EXPECT_THAT(Execute({"mlbpf", "status"}).out, ::testing::HasSubstr("it runs on walks alone"));
  RunTool({"systemctl", "stop", "mlbpf"});
}

}  // namespace
}  // namespace mlbpf::test
