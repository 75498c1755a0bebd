// Histories under a kill, on a full disk, and files that are none.
#include <sched.h>
#include <sys/mount.h>

#include <csignal>
#include <filesystem>
#include <random>
#include <regex>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "gmock/gmock.h"
#include "tests/support/histories.h"
#include "tests/support/long_form.h"
#include "tests/support/toolchain.h"

namespace mlbpf::test::history_faults_test {
namespace {

namespace fs = std::filesystem;
using testing::AllOf;
using testing::HasSubstr;

std::vector<int64_t> Announced(const std::string& log) {
  const std::regex line("saved snapshot ([0-9]+) in");
  std::vector<int64_t> numbers;
  for (std::sregex_iterator match(log.begin(), log.end(), line), end; match != end; ++match) {
    numbers.push_back(std::stoll((*match)[1]));
  }
  return numbers;
}

class HistoryFaults : public HistoryTest {
 protected:
  // Listing one process reads every snapshot's contents, and not only its summary.
  void ExpectToHold(const std::vector<int64_t>& announced, pid_t pid) {
    const Json list = JsonOf({"history", history_, "--pid", absl::StrCat(pid)});
    std::vector<int64_t> held;
    for (const Json& snapshot : list["snapshots"]) held.push_back(snapshot["snapshot"]);
    EXPECT_TRUE(std::ranges::includes(held, announced))
        << testing::PrintToString(announced) << " were announced, but it holds "
        << testing::PrintToString(held);
    // A capture may still be writing.
    EXPECT_THAT(RunTool({"sqlite3", "-cmd", ".timeout 30000", history_, "PRAGMA integrity_check"}),
                testing::ElementsAre("ok"));
  }
};

class HistoryKills : public HistoryFaults, public testing::WithParamInterface<int> {};

// Each capture goes on with the file that the one before it left.
TEST_P(HistoryKills, LoseNoAnnouncedSnapshot) {
  std::mt19937 random(GetParam());
  Child shop({Program("history/shop"), "."});
  shop.AwaitStep();
  std::vector<int64_t> announced;
  int interrupted_writes = 0;
  for (int kill = 0; kill < (interrupted_writes == 0 ? 25 : ShortOrLong(10, 25)); ++kill) {
    Child mlbpf({Mlbpf(), "attach", absl::StrCat(shop.pid()), "-o", history_, "--no-scan",
                 "--interval", "1ms"});
    mlbpf.AwaitOutput("saved snapshot");
    shop.Send("ltsp");
    absl::SleepFor(absl::Microseconds(random() % 30'000));
    // Every other kill comes inside a save, which chance alone would seldom hit.
    const auto is_saving = [&] { return fs::file_size(history_ + "-wal") != 0; };
    const absl::Time give_up = absl::Now() + absl::Seconds(kill % 2);
    while (!is_saving() && absl::Now() < give_up) sched_yield();
    mlbpf.Signal(SIGKILL);
    const Outcome outcome = mlbpf.Wait();
    ASSERT_EQ(outcome.status, 128 + SIGKILL) << outcome.err;
    interrupted_writes += is_saving();
    std::ranges::copy(Announced(outcome.err), std::back_inserter(announced));
    ExpectToHold(announced, shop.pid());
  }
  RecordProperty("announced", static_cast<int>(announced.size()));
  RecordProperty("interrupted_writes", interrupted_writes);
  EXPECT_GT(interrupted_writes, 0);
  EXPECT_EQ(shop.Wait().status, 0);
}

INSTANTIATE_TEST_SUITE_P(Seeded, HistoryKills, testing::Range(0, ShortOrLong(1, 4)));

TEST_F(HistoryFaults, AFullDiskIsReportedAndTheCaptureGoesOn) {
  const std::string disk = scratch_ / "disk";
  fs::create_directory(disk);
  ASSERT_EQ(unshare(CLONE_NEWNS), 0);
  ASSERT_EQ(mount(nullptr, "/", nullptr, MS_REC | MS_PRIVATE, nullptr), 0);
  ASSERT_EQ(mount("tmpfs", disk.c_str(), "tmpfs", 0, "size=512k"), 0);
  const absl::Cleanup unmount = [&] { umount2(disk.c_str(), MNT_DETACH); };
  history_ = disk + "/shop.mlbpf";
  ASSERT_TRUE(WriteFile(disk + "/ballast", std::string(384 << 10, 'x')).ok());

  Child shop({Program("history/shop"), "."});
  shop.AwaitStep();
  Attachment attachment(shop, {"-o", history_, "--interval", "1ms"});
  Child& mlbpf = attachment.mlbpf();
  shop.Send("tl.");
  shop.AwaitStep();
  mlbpf.AwaitOutput("not saved");
  const std::vector<int64_t> before = Announced(mlbpf.err());
  ASSERT_FALSE(before.empty());
  ExpectToHold(before, shop.pid());

  fs::resize_file(disk + "/ballast", 320 << 10);
  Await("room to be used", [&] { return Announced(mlbpf.err()).size() > before.size(); });
  EXPECT_FALSE(WriteFile(disk + "/more", std::string(512 << 10, 'x')).ok());
  const Report report = attachment.Stop();
  EXPECT_EQ(report.status, 23);
  EXPECT_THAT(report.err, AllOf(HasSubstr("disk is full"), HasSubstr("shop.mlbpf lacks ")));
  EXPECT_THAT(report.out, HasSubstr("LEAK  15 KiB in 5 blocks"));
  ExpectToHold(Announced(report.err), shop.pid());
}

TEST_F(HistoryFaults, ABadFileIsNamedForWhatItIsAndLeftUntouched) {
  const std::string whole = ReadFile(SourcePath("tests/fixtures/format1.mlbpf")).value();
  const auto after_sql = [&](const std::string& bytes, const std::string& sql) {
    EXPECT_TRUE(WriteFile(history_, bytes).ok());
    RunTool({"sqlite3", history_, sql});
    return ReadFile(history_).value();
  };
  const std::pair<std::string, const char*> files[] = {
      {"dear diary\n", "not an mlbpf history: it is some other kind of file"},
      {after_sql("", "CREATE TABLE t(x)"), "another program's SQLite database"},
      {whole.substr(0, 50), "cut short"},
      {whole.substr(0, whole.size() / 2), "cut short"},
      {whole.substr(0, whole.size() - 1), "cut short"},
      {after_sql(whole, "PRAGMA user_version = 2"), "newer format 2"}};
  for (const auto& [bytes, message] : files) {
    ASSERT_TRUE(WriteFile(history_, bytes).ok());
    for (const Command& command :
         std::vector<Command>{{"report", history_},
                              {"history", history_},
                              {"diff", At("1"), At("2")},
                              {"show", "0x1000", history_},
                              {"export", history_, "--format", "folded"},
                              {"run", "-o", history_, "--", "echo", "ran"}}) {
      SCOPED_TRACE(command[0]);
      const Outcome outcome = RunMlbpf(command);
      EXPECT_EQ(outcome.status, 125);
      EXPECT_THAT(outcome.err, AllOf(HasSubstr(history_), HasSubstr(message)));
      EXPECT_EQ(outcome.out, "");
      EXPECT_TRUE(ReadFile(history_).value() == bytes) << message;
    }
  }
  EXPECT_THAT(RunMlbpf({"report", scratch_.path()}).err, HasSubstr("it is a directory"));
  EXPECT_THAT(RunMlbpf({"report", scratch_ / "none"}).err, HasSubstr("No such file"));
  EXPECT_FALSE(fs::exists(scratch_ / "none"));
}

TEST_F(HistoryFaults, OutlivesTheReaderOfItsJsonLines) {
  const std::string fifo = scratch_ / "lines";
  RunTool({"mkfifo", fifo});
  Child reader({"head", "-c", "1", fifo});
  Child shop({Program("history/shop"), "."});
  shop.AwaitStep();
  Attachment attachment(shop, {"-o", history_, "--json-lines", fifo, "--interval", "100ms"});
  attachment.mlbpf().AwaitOutput("ends early");
  const Report report = attachment.Stop();
  EXPECT_EQ(report.status, 125) << report.err;
  EXPECT_EQ(report.json["snapshot"], Numbers().back());
}

}  // namespace
}  // namespace mlbpf::test::history_faults_test
