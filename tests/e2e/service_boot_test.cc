// The service starts before name services, addresses and room on the disk, and waits for them.
#include <sched.h>
#include <sys/mount.h>
#include <unistd.h>

#include <csignal>
#include <optional>

#include "gmock/gmock.h"
#include "tests/support/capture.h"
#include "tests/support/listening.h"
#include "tests/support/pid_namespace.h"

namespace mlbpf::test::service_boot_test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::Not;

class EarlyService : public testing::Test {
 protected:
  // Within the test's own namespaces, where only these files answer.
  void CutOffNameServices() {
    ASSERT_EQ(unshare(CLONE_NEWNET | CLONE_NEWNS), 0);
    RunTool({"ip", "link", "set", "lo", "up"});
    for (const auto& [name, text] : {std::pair("nsswitch.conf", "hosts: files\ngroup: files\n"),
                                     {"hosts", ""},
                                     {"group", "root:x:0:\n"}}) {
      Put(name, text);
      const std::string in_etc = std::string("/etc/") + name;
      ASSERT_EQ(mount((scratch_ / name).c_str(), in_etc.c_str(), nullptr, MS_BIND, nullptr), 0);
    }
  }
  void Put(const std::string& name, const std::string& text) {
    ASSERT_TRUE(WriteFile(scratch_ / name, text).ok());
  }
  void Configure(const std::string& lines) {
    Put("token", "secret");
    Put("mlbpf.toml",
        "include = ['name:nothing']\n" + lines +
            (lines.starts_with("listen") ? "token-file = '" + scratch_ / "token'" : ""));
  }
  void Start(const Command& options = {}) {
    service_.emplace(ServiceIn(scratch_) + options).AwaitOutput("Watching every process");
  }
  Outcome Check(const Command& options = {}) {
    return Execute(ServiceIn(scratch_) + Command{"--check-config"} + options);
  }
  void ExpectToAnswerOnItsPort() {
    RunTool({Mlbpf(), "status", "--connect", UrlOf(*service_), "--token-file", scratch_ / "token"});
  }
  void ExpectToStop() {
    service_->Signal(SIGTERM);
    EXPECT_EQ(service_->Wait().status, 0);
  }

  TempDir scratch_;
  std::optional<Child> service_;
};

TEST_F(EarlyService, ListensOnceItsHostNameResolves) {
  if (!InOwnPidNamespace()) return;
  CutOffNameServices();
  Configure("listen = 'late.test:0'\n");
  EXPECT_EQ(Check().status, 2);
  EXPECT_THAT(Check().err, HasSubstr("cannot find late.test"));
  EXPECT_EQ(Check({"--offline"}).status, 0);
  Start();
  EXPECT_THAT(service_->err(), HasSubstr("Not listening yet: cannot find late.test"));
  service_->AwaitOutput("snapshot 1");

  // The address turns out to be one on which plain HTTP would show the token.
  RunTool({"ip", "address", "add", "192.0.2.1/32", "dev", "lo"});
  Put("hosts", "192.0.2.1 late.test\n");
  service_->AwaitOutput("is not on loopback");
  EXPECT_THAT(service_->err(), Not(HasSubstr("Listening on")));
  Put("hosts", "127.0.0.1 late.test\n");
  ExpectToAnswerOnItsPort();
  ExpectToStop();
}

TEST_F(EarlyService, ListensOnceTheMachineHasItsAddress) {
  if (!InOwnPidNamespace()) return;
  CutOffNameServices();
  Configure("listen = '192.0.2.1:0'\n");
  EXPECT_EQ(Execute(ServiceIn(scratch_)).status, 2) << "it lacks --plain-http";
  Start({"--plain-http"});
  EXPECT_THAT(service_->err(), HasSubstr("Not listening yet"));
  RunTool({"ip", "address", "add", "192.0.2.1/32", "dev", "lo"});
  ExpectToAnswerOnItsPort();
  ExpectToStop();
}

TEST_F(EarlyService, LetsItsGroupReadOnceThatResolves) {
  if (!InOwnPidNamespace()) return;
  CutOffNameServices();
  Configure("group = 'operators'\n");
  EXPECT_EQ(Check().status, 2);
  EXPECT_THAT(Check().err, HasSubstr("line 2: group: there is no group 'operators'"));
  Start({"--json-lines", scratch_ / "lines"});
  service_->AwaitOutput("snapshot 1");
  const auto access = [&] {
    return RunTool({"stat", "-c", "%a %g", scratch_ / "history.mlbpf",
                    scratch_ / "history.mlbpf-wal", scratch_ / "lines", scratch_ / "mlbpf.sock"});
  };
  EXPECT_THAT(access(), testing::Each("600 0"));
  Put("group", "operators:x:777:\n");
  service_->AwaitOutput("The group operators can now read");
  EXPECT_THAT(access(), ElementsAre("640 777", "640 777", "640 777", "660 777"));
  RunTool({"chmod", "755", scratch_.path()});
  RunTool({"cp", Mlbpf(), scratch_ / "mlbpf"});
  RunTool({"setpriv", "--reuid=1234", "--regid=1234", "--groups=777", scratch_ / "mlbpf", "status",
           "--connect", scratch_ / "mlbpf.sock"});
  ExpectToStop();
}

TEST_F(EarlyService, WatchesAndStopsWhileALookUpHangs) {
  if (!InOwnPidNamespace()) return;
  CutOffNameServices();
  RunTool({"mkfifo", scratch_ / "silence"});
  ASSERT_EQ(mount((scratch_ / "silence").c_str(), "/etc/hosts", nullptr, MS_BIND, nullptr), 0);
  Configure("listen = 'late.test:0'\n");
  Start();
  EXPECT_THAT(service_->err(), HasSubstr("the look-up gets no answer"));
  service_->AwaitOutput("snapshot 1");
  ExpectToStop();
}

TEST_F(EarlyService, StartsOnAFullDisk) {
  if (!InOwnPidNamespace()) return;
  const TempDir disk;
  ASSERT_EQ(mount("tmpfs", disk.path().c_str(), "tmpfs", 0, "size=1m"), 0);
  EXPECT_FALSE(WriteFile(disk / "filler", std::string(2 << 20, 'x')).ok());
  Configure("");
  Start({"-o", disk / "history.mlbpf"});
  service_->AwaitOutput("the disk is full");
  unlink((disk / "filler").c_str());
  RunTool({Mlbpf(), "snapshot", "--connect", scratch_ / "mlbpf.sock"});
  ExpectToStop();
  umount2(disk.path().c_str(), MNT_DETACH);
}

}  // namespace
}  // namespace mlbpf::test::service_boot_test
