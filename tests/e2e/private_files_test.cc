// Whatever mlbpf writes is for its user alone, or for the service's group.
#include <sys/stat.h>
#include <unistd.h>

#include <csignal>
#include <filesystem>

#include "absl/strings/str_cat.h"
#include "gmock/gmock.h"
#include "tests/support/histories.h"
#include "tests/support/pid_namespace.h"
#include "tests/support/toolchain.h"

namespace mlbpf::test::private_files_test {
namespace {

namespace fs = std::filesystem;
using absl::StrCat;

const Command kNoSudo = {"env", "-u", "SUDO_UID", "-u", "SUDO_GID"};
const Command kSudo = {"env", "SUDO_UID=1234", "SUDO_GID=4321"};

Command WithUmask(const std::string& mask) {
  return {"sh", "-c", "umask " + mask + " && exec \"$@\"", "sh"};
}

std::string Access(const std::string& path) {
  return RunTool({"stat", "-L", "-c", "%a %u:%g", path}).at(0);
}

class PrivateFiles : public HistoryTest {
 protected:
  void ExpectEveryOutput(const Command& launcher, const std::string& access) {
    const TempDir out;
    const Command mlbpf = launcher + Command{Mlbpf()};
    const std::string history = out / "history";
    Child shop({Program("history/shop"), "."});
    shop.AwaitStep();
    Child attach(mlbpf + Command{"attach", StrCat(shop.pid()), "-o", history, "--json",
                                 out / "json", "--json-lines", out / "lines", "--interval",
                                 "50ms"});
    attach.AwaitOutput("saved snapshot");
    for (const char* side : {"-wal", "-shm"}) EXPECT_EQ(Access(history + side), access) << side;
    attach.Signal(SIGINT);
    ASSERT_EQ(attach.Wait().status, 0);

    RunTool(launcher +
            Command{BuildPath("mlbpf-agent"), "run", "-o", out / "capture", "--", "true"});
    RunTool(mlbpf + Command{"--connect", out / "capture", "-o", out / "pulled"});
    RunTool(mlbpf + Command{"report", history, "--json", out / "report"});
    RunTool(mlbpf + Command{"history", history, "--json", out / "list"});
    RunTool(mlbpf + Command{"diff", history + "@1", history, "--json", out / "diff"});
    for (const char* format : {"pprof", "folded", "massif", "html"}) {
      RunTool(mlbpf + Command{"export", history, "--format", format, "-o", out / format});
    }
    Child writers({Program("stomp/writers")});
    writers.AwaitStep();
    RunTool(mlbpf + Command{"watch", StrCat(writers.pid()), "g_level", "--duration", "1ms",
                            "--json", out / "watch"});
    int files = 0;
    for (const fs::path& file : fs::directory_iterator(out.path())) {
      EXPECT_EQ(Access(file), access) << file;
      ++files;
    }
    EXPECT_EQ(files, 13);
  }

  static void ReportTo(const std::string& path) {
    const Outcome outcome =
        Execute(kSudo + Command{Mlbpf(), "history", SourcePath("tests/fixtures/format1.mlbpf"),
                                "--json", path});
    EXPECT_EQ(outcome.status, 0) << outcome.err;
  }
};

TEST_F(PrivateFiles, AreTheirOwnersAloneWhateverTheUmask) {
  ExpectEveryOutput(kNoSudo + WithUmask("0"), "600 0:0");
}

TEST_F(PrivateFiles, BelongToTheCallerOfSudo) {
  ExpectEveryOutput(kSudo + WithUmask("0277"), "600 1234:4321");
}

TEST_F(PrivateFiles, WhatExistedKeepsItsOwnerAndMode) {
  const std::string file = scratch_ / "file";
  const std::string fifo = scratch_ / "fifo";
  for (const std::string& path : {file, history_}) {
    RunTool({"install", "-m", "644", "/dev/null", path});
  }
  RunTool({"mkfifo", "-m", "644", fifo});
  Child reader({"cat", fifo});
  ReportTo(fifo);
  EXPECT_THAT(reader.Wait().out, testing::HasSubstr("snapshots"));
  ReportTo(file);
  RunTool(kSudo + Command{Mlbpf(), "run", "-o", history_, "--", "true"});
  for (const std::string& path : {file, fifo, history_}) EXPECT_EQ(Access(path), "644 0:0") << path;
}

TEST_F(PrivateFiles, NothingBehindAnotherUsersLinkIsGivenAway) {
  const auto link = [&](const std::string& name, const std::string& target, uid_t owner) {
    fs::create_symlink(target, scratch_ / name);
    EXPECT_EQ(lchown((scratch_ / name).c_str(), owner, owner), 0);
    return scratch_ / name;
  };
  fs::create_directory(scratch_ / "folder");
  ReportTo(link("callers", "a", 1234));
  ReportTo(link("foreign", "b", 999));
  ReportTo(link("foreign_folder", "folder", 999) + "/c");
  ReportTo(link("indirect", "foreign_folder/d", 1234));
  EXPECT_EQ(Access(scratch_ / "a"), "600 1234:4321");
  for (const char* name : {"b", "folder/c", "folder/d"}) {
    EXPECT_EQ(Access(scratch_ / name), "600 0:0") << name;
  }
}

TEST_F(PrivateFiles, OfTheServiceAreForItsGroupOrForRootAlone) {
  if (!InOwnPidNamespace()) return;
  for (const auto& [group, access] : {std::pair("daemon", "640 0:1"), {"missing", "600 0:0"}}) {
    const TempDir out;
    RunTool(
        {"install", "-m", "644", "/dev/null", out / "lines"});  // As an earlier release left it.
    Child service(kSudo + WithUmask("077") + ServiceIn(out) +
                  Command{"--group", group, "--json", out / "json", "--json-lines", out / "lines",
                          "--include", "name:nothing"});
    service.AwaitOutput("snapshot 1");
    for (const char* name : {"history.mlbpf", "history.mlbpf-wal", "history.mlbpf-shm", "lines"}) {
      EXPECT_EQ(Access(out / name), access) << name;
    }
    service.Signal(SIGTERM);
    EXPECT_EQ(service.Wait().status, 0);
    EXPECT_EQ(Access(out / "json"), access);
  }
}

}  // namespace
}  // namespace mlbpf::test::private_files_test
