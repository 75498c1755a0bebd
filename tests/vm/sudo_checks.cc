// Debian keeps even root from reopening another user's file in /tmp with O_CREAT.
#include <csignal>
#include <utility>

#include "absl/strings/str_cat.h"
#include "tests/vm/guest.h"

namespace mlbpf::test {
namespace {

using UnderSudo = InGuest;

TEST_F(UnderSudo, FilesInTmpCanBeUsedAgainAlsoAfterAKill) {
  Write("/proc/sys/fs/protected_regular", "2");
  const Command mlbpf = {"env", "SUDO_UID=1234", "SUDO_GID=1234", Mlbpf()};
  const Server server = Server::AsChild("sudo");
  size_t snapshots = 0;
  for (const int signal : {SIGKILL, SIGINT}) {
    Child attach(mlbpf + Command{"attach", absl::StrCat(server.pid()), "--no-scan", "--interval",
                                 "1s", "-o", "/tmp/h", "--json-lines", "/tmp/lines"});
    attach.AwaitOutput("saved snapshot");
    attach.Signal(signal);
    const Outcome end = attach.Wait();
    EXPECT_EQ(end.status, signal == SIGKILL ? 128 + SIGKILL : 0) << end.err;
    RunTool(mlbpf + Command{"history", "/tmp/h", "--json", "/tmp/list"});
    const size_t now = Json::parse(ReadFile("/tmp/list").value())["snapshots"].size();
    EXPECT_GT(now, std::exchange(snapshots, now));
  }
  EXPECT_THAT(RunTool({"stat", "-c", "%a %u", "/tmp/h", "/tmp/lines", "/tmp/list"}),
              ::testing::Each("600 1234"));
}

}  // namespace
}  // namespace mlbpf::test
