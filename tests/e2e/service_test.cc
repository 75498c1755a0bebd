#include <sys/mount.h>
#include <sys/stat.h>
#include <unistd.h>

#include <csignal>
#include <filesystem>
#include <optional>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "codec/packing.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "tests/support/capture.h"
#include "tests/support/pid_namespace.h"
#include "tests/support/sockets.h"

namespace mlbpf::test::service_test {
namespace {

using absl::StrCat;
using testing::AllOf;
using testing::ContainsRegex;
using testing::HasSubstr;
using testing::Not;

// Runs its command as systemd does, with standard error named as the journal's.
const Command kUnderJournal = {
    "sh", "-c", "JOURNAL_STREAM=$(stat -L -c %d:%i /proc/$$/fd/2) exec \"$@\"", "sh"};

size_t Occurrences(const std::string& text, const std::string& part) {
  return std::vector<std::string>(absl::StrSplit(text, part)).size() - 1;
}

std::string PlaceOf(const std::string& function, const std::string& tag) {
  return StrCat(function, " (tenant.c:", LineOf("service/tenant.c", tag), ")");
}

class Service : public testing::Test {
 protected:
  void Start(const Command& options = {}, const Command& launcher = {}) {
    service_.emplace(launcher + ServiceIn(scratch_) + options)
        .AwaitOutput("Watching every process");
  }

  Outcome Try(const Command& arguments) const {
    return Execute(Command{Mlbpf()} + arguments + Command{"--connect", socket_});
  }
  std::string Ask(const Command& arguments, int status = 0) const {
    const Outcome outcome = Try(arguments);
    EXPECT_EQ(outcome.status, status) << outcome.err;
    return outcome.out;
  }
  Json AskJson(const Command& arguments, int status = 0) const {
    return Json::parse(Ask(arguments + Command{"--json", "-"}, status));
  }

  // Starts service/tenant, with every call traced.
  void StartTenant(const Command& arguments = {"tenant"}) {
    tenant_.emplace(Command{Program("service/tenant")} + arguments).AwaitStep();
    Ask({"ctl", "add", StrCat(tenant_->pid())});
    Ask({"snapshot"});
  }
  void Order(const std::string& order) {
    tenant_->Send(order + "\n");
    tenant_->AwaitStep();
  }

  void Reload(const std::string& config, const std::string& answer) {
    const size_t before = Occurrences(service_->err(), answer);
    ASSERT_TRUE(WriteFile(config_, config).ok());
    service_->Signal(SIGHUP);
    Await(answer, [&] { return Occurrences(service_->err(), answer) > before; });
  }

  Outcome Quit() {
    Ask({"ctl", "quit"});
    return service_->Wait();
  }

  TempDir scratch_;
  const std::string socket_ = scratch_ / "mlbpf.sock";
  const std::string config_ = scratch_ / "mlbpf.toml";
  const std::string history_ = scratch_ / "history.mlbpf";
  std::optional<Child> service_;
  std::optional<Child> tenant_;
};

TEST_F(Service, LogsEachFindingOnceWithItsPriorityAndNoNameForgesOne) {
  if (!InOwnPidNamespace()) return;
  Start({}, kUnderJournal);
  StartTenant({"<0>a\n<1>b"});
  for (const char* order : {"l", "l", "o", "l"}) {
    Order(order);
    Ask({"snapshot"});
  }
  tenant_->Send("d\n");
  service_->AwaitOutput("DOUBLE FREE");
  Ask({"snapshot"});
  const Outcome end = Quit();

  const std::string title = StrCat("<0>a\\x0a<1>b (pid ", tenant_->pid(), "): ");
  EXPECT_THAT(end.err, HasSubstr(StrCat("\n<4>", title, "LEAK  1,000 bytes in 10 blocks at ",
                                        PlaceOf("lose_order", "order"), "\n")));
  EXPECT_THAT(end.err, HasSubstr("LEAK  300 bytes in 1 block at lose_invoice"));
  EXPECT_EQ(Occurrences(end.err, title + "LEAK"), 2) << end.err;
  EXPECT_EQ(Occurrences(end.err, "\n<3>" + title + "DOUBLE FREE"), 1) << end.err;
  EXPECT_THAT(end.err, HasSubstr(", in " + PlaceOf("free_twice", "again")));
  EXPECT_THAT(end.err, HasSubstr("+1,000 bytes in +10 blocks at lose_order")) << "the short diff";
  for (const auto line : absl::StrSplit(end.err, '\n', absl::SkipEmpty())) {
    EXPECT_THAT(std::string(line), ContainsRegex("^<[3-6]>"));
  }
  EXPECT_EQ(end.status, 0) << "findings are no failure of a daemon";
  EXPECT_EQ(end.out, "");
}

TEST_F(Service, LogsGrowthOnceWithItsSite) {
  if (!InOwnPidNamespace()) return;
  Start({}, {"env", "JOURNAL_STREAM=1:2"});
  StartTenant();
  for (int step = 0; step < 30; ++step) {
    Order("g");
    AskOverHttp(socket_, "POST /api/v1/snapshots");
  }
  EXPECT_THAT(Ask({"status"}), ContainsRegex("tenant .*: growing .* at hoard_page"));
  const std::string log = Quit().err;
  EXPECT_EQ(Occurrences(log, StrCat("mlbpf: tenant (pid ", tenant_->pid(), "): GROWING")), 1)
      << log;
  EXPECT_THAT(log, ContainsRegex("fastest [^\n]* at hoard_page"));
  EXPECT_THAT(log, Not(HasSubstr("<4>"))) << "the variable was only inherited";
}

TEST_F(Service, LogsToSyslog) {
  if (!InOwnPidNamespace()) return;
  // This test has mounts of its own, so the machine's syslog is out of reach.
  std::filesystem::create_directory(scratch_ / "dev");
  ASSERT_TRUE(WriteFile(scratch_ / "dev/null", "").ok());
  ASSERT_EQ(mount("/dev/null", (scratch_ / "dev/null").c_str(), nullptr, MS_BIND, nullptr), 0);
  ASSERT_EQ(mount((scratch_ / "dev").c_str(), "/dev", nullptr, MS_BIND | MS_REC, nullptr), 0);
  DatagramInbox syslog("/dev/log");
  const auto await = [&](const std::string& text) {
    Await(text, [&] { return syslog.text().find(text) != std::string::npos; });
  };
  service_.emplace(ServiceIn(scratch_) + Command{"--syslog"});
  await("Watching every process");
  StartTenant({"%n%s"});
  Order("l");
  service_->Signal(SIGTERM);
  await("Stopped");
  // 28 is a warning of the facility "daemon".
  EXPECT_THAT(syslog.text(), ContainsRegex("\n<28>[^\n]* mlbpf.[0-9]+.: %n%s .pid [0-9]+.: LEAK"));
  const Outcome end = service_->Wait();
  EXPECT_EQ(end.status, 0);
  EXPECT_EQ(end.out + end.err, "");
  umount2("/dev", MNT_DETACH);
  umount2((scratch_ / "dev/null").c_str(), MNT_DETACH);
}

TEST_F(Service, AnswersAsItsHistoryFileDoes) {
  if (!InOwnPidNamespace()) return;
  Start();
  StartTenant();
  Ask({"snapshot", "--name", "before"});
  Order("l");
  EXPECT_THAT(Ask({"snapshot", "--name", "after all"}), HasSubstr("--connect " + socket_));
  EXPECT_THAT(Try({"snapshot", "--name", "before"}).err, HasSubstr("already has a snapshot named"));
  EXPECT_EQ(Try({"snapshot", "--name", "last"}).status, 2);

  const std::string pid = StrCat(tenant_->pid());
  const Json report = AskJson({"report", "--pid", pid, "--show-allocs"}, 23);
  const Json site = SiteIn(report["processes"][0], "lose_order");
  EXPECT_EQ(site["verdicts"]["definitely_lost"]["bytes"], 1000);
  EXPECT_EQ(report, AskJson({"report", history_, "--pid", pid, "--show-allocs"}, 23));
  const Json diff = AskJson({"diff", "@before", "@after all", "--pid", pid});
  EXPECT_EQ(diff["processes"][0]["totals"]["live_bytes"], 1000);
  EXPECT_EQ(diff, AskJson({"diff", history_ + "@before", "@last", "--pid", pid}));
  EXPECT_EQ(AskJson({"history"}), AskJson({"history", history_}));
  EXPECT_THAT(Ask({"show", site.at("blocks").at(0).at("address")}), HasSubstr("lose_order"));
  EXPECT_THAT(Ask({"export", "--format", "folded", "--weight", "lost", "--pid", pid}),
              HasSubstr("main;lose_order 1000\n"));
  EXPECT_THAT(Try({"export", "--format", "folded", "-o", history_}).err,
              HasSubstr("would destroy the history"));
  EXPECT_THAT(Try({"report", "@never"}).err, HasSubstr("there is no snapshot 'never'"));
  EXPECT_THAT(Ask({"status"}),
              HasSubstr("1,000 bytes lost, most at " + PlaceOf("lose_order", "order")));

  const std::string extract = AskOverHttp(socket_, "GET /api/v1/extract");
  ASSERT_TRUE(WriteFile(scratch_ / "one.mlbpf", extract.substr(extract.find("\r\n\r\n") + 4)).ok());
  EXPECT_THAT(Ask({"report", scratch_ / "one.mlbpf"}, 23), HasSubstr("lose_order"));

  const Outcome end = Quit();
  EXPECT_EQ(end.status, 23) << "in the foreground it ends as attach does";
  EXPECT_THAT(end.out, HasSubstr("lose_order"));
  EXPECT_THAT(Try({"status"}).err, HasSubstr("no service is running on " + socket_));
  EXPECT_EQ(Try({"report"}).status, 125);
}

TEST_F(Service, ReloadsAGoodConfigAndKeepsTheOldOneAfterABadOne) {
  if (!InOwnPidNamespace()) return;
  ASSERT_TRUE(WriteFile(config_, "interval = '1h'\nkeep = '1MiB'\n").ok());
  Start({"--keep", "8MiB"});
  Reload("interval = '2h'\nkeep = 'plenty'\n", "the old config stays");
  EXPECT_THAT(service_->err(), HasSubstr(config_ + ", line 2: keep: "));
  EXPECT_EQ(AskJson({"status"})["interval_seconds"], 3600);
  EXPECT_THAT(Ask({"status"}), HasSubstr("the last reload was refused"));

  Reload("interval = '100ms'\nkeep = '2MiB'\ndepth = 9\n", "Reloaded");
  EXPECT_THAT(service_->err(), HasSubstr("only at a restart: depth\n"));
  service_->AwaitOutput("snapshot 4:");
  const Json status = AskJson({"status"});
  EXPECT_EQ(status["history"]["keep_bytes"], 8 << 20) << "the command line still wins";
  EXPECT_EQ(status["config"]["error"], nullptr);
}

TEST_F(Service, CtlAndReloadedRulesDecideWhatIsProbed) {
  if (!InOwnPidNamespace()) return;
  ASSERT_TRUE(WriteFile(config_, "exclude = ['name:tenant']\n").ok());
  Start();
  tenant_.emplace(Command{Program("service/tenant"), "tenant"}).AwaitStep();
  const std::string pid = StrCat(tenant_->pid());
  const auto is_probed = [&] {
    Ask({"snapshot"});
    return AskJson({"report", "--pid", pid})["processes"].back()["coverage"] != "counters";
  };
  Await("it to be old enough to be listed", [&] {
    Ask({"snapshot"});
    return Try({"report", "--pid", pid}).status == 0;
  });
  EXPECT_FALSE(is_probed());
  Reload("pin = ['name:tenant']\nbudget = '1%'\n", "Reloaded");
  EXPECT_EQ(AskJson({"status"})["budget"]["share"], 0.01);
  Await("the new rule", is_probed);
  Ask({"ctl", "remove", pid});
  EXPECT_FALSE(is_probed());
  Ask({"ctl", "add", pid});
  EXPECT_TRUE(is_probed());
  EXPECT_GE(AskJson({"status"})["processes"]["traced"], 1);
  EXPECT_THAT(Try({"ctl", "add", "4000000"}).err, HasSubstr("no process has pid 4000000"));
  EXPECT_EQ(Try({"ctl", "add", StrCat(service_->pid())}).status, 125);
}

TEST_F(Service, AReloadReadsTheSuppressionsAgain) {
  if (!InOwnPidNamespace()) return;
  const std::string rules = scratch_ / "leaks.supp";
  ASSERT_TRUE(WriteFile(rules, "leak:lose_order\n").ok());
  Start({"--suppressions", rules});
  StartTenant();
  ASSERT_TRUE(WriteFile(rules, "leak:lose_invoice\n").ok());
  Reload("", "Reloaded");
  Order("l");
  Order("o");
  EXPECT_THAT(Quit().err, AllOf(HasSubstr("LEAK  1,000 bytes"), Not(HasSubstr("LEAK  300 bytes"))));
}

TEST_F(Service, RefusesABadConfigBeforeItTouchesAnything) {
  if (!InOwnPidNamespace()) return;
  ASSERT_TRUE(WriteFile(config_, "top = 3\n\nintervall = '1s'\n").ok());
  for (const Command& options : {Command{}, Command{"--check-config"}}) {
    const Outcome refused = Execute(ServiceIn(scratch_) + options);
    EXPECT_EQ(refused.status, 2);
    EXPECT_THAT(refused.err, HasSubstr(config_ + ", line 3: intervall: there is no such key"));
  }
  ASSERT_TRUE(WriteFile(config_, "top = 3\n").ok());
  EXPECT_THAT(Execute(ServiceIn(scratch_) + Command{"--check-config"}).out, HasSubstr("top: 3\n"));
  EXPECT_FALSE(std::filesystem::exists(history_));
}

TEST_F(Service, ASecondIsRefusedAndOneAfterAKillGoesOnWithTheHistory) {
  if (!InOwnPidNamespace()) return;
  Start({"--group", "daemon"});
  StartTenant();
  const Outcome second = Execute(ServiceIn(scratch_));
  EXPECT_EQ(second.status, 125);
  EXPECT_THAT(second.err,
              HasSubstr(StrCat("already running on ", socket_, ", as pid ", service_->pid())));
  EXPECT_EQ(Execute({"stat", "-c", "%a %U:%G", history_, socket_}).out,
            "640 root:daemon\n660 root:daemon\n");
  Ask({"snapshot", "--name", "early"});

  service_->Signal(SIGKILL);
  service_->Wait();
  Order("l");
  EXPECT_THAT(Try({"status"}).err, HasSubstr("no service is running"));
  Start();
  EXPECT_THAT(Ask({"history"}), HasSubstr("@early"));
  EXPECT_EQ(tenant_->Wait().status, 0);
}

TEST_F(Service, SetsADamagedHistoryAsideAndRefusesANewerOne) {
  if (!InOwnPidNamespace()) return;
  Start();
  Quit();
  const std::string good = ReadFile(history_).value();
  std::string newer = good;
  newer[63] = 99;  // SQLite's user version.
  ASSERT_TRUE(WriteFile(history_, newer).ok());
  EXPECT_THAT(Execute(ServiceIn(scratch_)).err, HasSubstr("newer format 99"));
  EXPECT_TRUE(ReadFile(history_).value() == newer);

  ASSERT_TRUE(WriteFile(history_, good.substr(0, 5000)).ok());
  Start();
  EXPECT_THAT(service_->err(), HasSubstr("It is kept as " + history_ + ".damaged-"));
  EXPECT_THAT(Ask({"snapshot"}), HasSubstr("Saved snapshot 2."));
  EXPECT_TRUE(Execute({"sh", "-c", "cat \"$0\".damaged-*", history_}).out == good.substr(0, 5000));
}

TEST_F(Service, GoesOnLoggingWhileItsDiskIsFull) {
  if (!InOwnPidNamespace()) return;
  const TempDir disk;
  ASSERT_EQ(mount("tmpfs", disk.path().c_str(), "tmpfs", 0, "size=2m"), 0);
  Start({"-o", disk / "history.mlbpf"});
  StartTenant();
  EXPECT_FALSE(WriteFile(disk / "filler", std::string(2 << 20, 'x')).ok());
  Order("l");
  for (int i = 0; i < 2; ++i) EXPECT_THAT(Try({"snapshot"}).err, HasSubstr("the disk is full"));
  EXPECT_EQ(Occurrences(service_->err(), "the disk is full"), 1);
  EXPECT_THAT(service_->err(), HasSubstr("at lose_order"));
  EXPECT_THAT(Ask({"status"}), HasSubstr("the disk is full"));
  unlink((disk / "filler").c_str());
  Ask({"snapshot"});
  EXPECT_THAT(Ask({"status"}), Not(HasSubstr("the disk is full")));
  umount2(disk.path().c_str(), MNT_DETACH);
}

TEST_F(Service, TellsSystemdOfEachStageAndFeedsItsWatchdog) {
  if (!InOwnPidNamespace()) return;
  DatagramInbox systemd(scratch_ / "notify");
  const auto await = [&](const std::string& word, size_t times) {
    Await(word, [&] { return Occurrences(systemd.text(), word) >= times; });
  };
  service_.emplace(Command{"env", "NOTIFY_SOCKET=" + scratch_ / "notify", "WATCHDOG_USEC=400000"} +
                   ServiceIn(scratch_));
  await("READY=1", 1);
  EXPECT_THAT(AskOverHttp(socket_, "GET /api/v1/status"), HasSubstr("200 OK"));
  await("WATCHDOG=1", 5);
  ASSERT_TRUE(WriteFile(config_, "a bad one").ok());
  service_->Signal(SIGHUP);
  await("READY=1", 2);
  service_->Signal(SIGTERM);
  await("STOPPING=1", 1);
  EXPECT_THAT(systemd.text(),
              ContainsRegex("READY=1.*STATUS=snapshot 1: "
                            ".*RELOADING=1\nMONOTONIC_USEC=[0-9]+\n.*READY=1.*STOPPING=1"));
}

TEST_F(Service, FeedsTheWatchdogWithinAScan) {
  if (!InOwnPidNamespace()) return;
  tenant_.emplace(Command{Program("service/tenant"), "tenant"}).AwaitStep();
  DatagramInbox systemd(scratch_ / "notify");
  const auto await = [&](const std::string& word, size_t times) {
    Await(word, [&] { return Occurrences(systemd.text(), word) >= times; });
  };
  service_.emplace(Command{"env", "NOTIFY_SOCKET=" + scratch_ / "notify", "WATCHDOG_USEC=400"} +
                   ServiceIn(scratch_) +
                   Command{"--pin", "name:tenant", "--include", "name:tenant"});
  await("STATUS=", 1);
  Await("the probes", [&] {
    systemd.text();
    return AskOverHttp(socket_, "GET /api/v1/status").find("\"traced\": 1") != std::string::npos;
  });
  for (int i = 0; i < 800; ++i) Order("g");
  // Both arrive in one turn of its loop, so the reload marks where the snapshot begins.
  for (const int signal : {SIGSTOP, SIGHUP, SIGUSR1, SIGCONT}) service_->Signal(signal);
  await("STATUS=", 2);
  const std::string& text = systemd.text();
  const size_t start = text.rfind("READY=1");
  EXPECT_GT(Occurrences(text.substr(start, text.rfind("STATUS=") - start), "WATCHDOG=1"), 3);
}

TEST_F(Service, StalledClientsHoldUpNeitherSnapshotsNorTheStop) {
  if (!InOwnPidNamespace()) return;
  Start();
  StartTenant();
  std::vector<Fd> stalled;
  for (int i = 0; i < 40; ++i) {
    stalled.push_back(ConnectTo(socket_));
    // Half never finish asking, and half never read.
    const char* request = i % 2 ? "GET /api/v1/sta" : "GET /api/v1/extract HTTP/1.1\r\n\r\n";
    ASSERT_TRUE(WriteAll(stalled.back().get(), request).ok());
  }
  Order("l");
  Ask({"snapshot"});
  const Json process = AskJson({"report", "--pid", StrCat(tenant_->pid())}, 23)["processes"][0];
  EXPECT_EQ(process["totals"]["live_blocks"], 10);
  EXPECT_EQ(process["dropped_events"], 0);
  EXPECT_THAT(Quit().err, HasSubstr("Stopped"));
}

TEST_F(Service, StoresAndTellsNothingOfATargetsMemory) {
  if (!InOwnPidNamespace()) return;
  const std::string secret = "hunter2-hunter2-hunter2";
  Start({"--why", "--keep-freed", "--heap", "mmap", "--json-lines", scratch_ / "lines"});
  StartTenant({"tenant", secret});
  Order("s");
  Ask({"snapshot", "--name", "with-blocks"});
  const std::string told = Ask({"report", "--all", "--show-allocs"}, 23) + Ask({"status"});
  const Outcome end = Quit();

  // Most of the file is compressed.
  const std::string stored = ReadFile(history_).value();
  const std::string blobs =
      Execute({"sqlite3", history_,
               "SELECT hex(body) FROM contents UNION ALL SELECT hex(body) FROM blocks"})
          .out;
  std::string unpacked;
  for (const auto hex : absl::StrSplit(blobs, '\n', absl::SkipEmpty())) {
    unpacked += Decompress(absl::HexStringToBytes(hex)).value();
  }
  EXPECT_THAT(unpacked, HasSubstr("tenant"));
  for (const std::string& text :
       {stored + unpacked, told, end.out + end.err, ReadFile(scratch_ / "lines").value()}) {
    EXPECT_NE(text.find("hide_secret"), std::string::npos);
    EXPECT_EQ(text.find("hunter2"), std::string::npos);
    EXPECT_EQ(text.find(absl::BytesToHexString("hunter2")), std::string::npos);
  }
}

TEST(Ctl, RefusesBadUsageWithoutAskingAnyone) {
  const TempDir scratch;
  for (const auto& [arguments, cause] : {std::pair(Command{"add"}, "add needs a PID"),
                                         {{"remove", "0"}, "not a whole number from 1"},
                                         {{"quit", "7"}, "quit takes no PID"},
                                         {{"stop"}, "not one of: add, remove, quit"}}) {
    const Outcome refused =
        Execute(Command{Mlbpf(), "ctl", "--connect", scratch / "none"} + arguments);
    EXPECT_EQ(refused.status, 2);
    EXPECT_THAT(refused.err, HasSubstr(cause));
  }
}

}  // namespace
}  // namespace mlbpf::test::service_test
