// A query that is left open on a history neither delays a save nor costs a snapshot.
#include <sys/stat.h>

#include <csignal>
#include <filesystem>
#include <optional>

#include "absl/strings/str_cat.h"
#include "gmock/gmock.h"
#include "tests/support/histories.h"
#include "tests/support/pid_namespace.h"
#include "tests/support/toolchain.h"

namespace mlbpf::test::history_readers_test {
namespace {

namespace fs = std::filesystem;
using absl::StrCat;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Not;

// A member of the group `daemon`, who may write neither the history nor its folder.
const Command kMember = {"setpriv", "--reuid=1234", "--regid=1234", "--groups=daemon"};

class OpenQuery : public Child {
 public:
  explicit OpenQuery(const std::string& history, const Command& user = {})
      : Child(user + Command{"sqlite3", "-cmd", ".timeout 10000", history}) {
    count_ = Ask("BEGIN;");
  }
  // The number of snapshots that it sees after `statement`.
  int Ask(const std::string& statement = "") {
    const size_t before = out().size();
    Send(statement + " SELECT count(*) FROM snapshots;\n");
    Await("an answer", [&] { return out().substr(before).ends_with('\n') || !err().empty(); });
    EXPECT_EQ(err(), "");
    return std::stoi(out().substr(before));
  }
  int first_count() const { return count_; }

 private:
  int count_ = 0;
};

class HistoryReaders : public HistoryTest {
 protected:
  HistoryReaders() { chmod(scratch_.path().c_str(), 0755); }

  void StartService() {
    history_ = scratch_ / "history.mlbpf";
    service_.emplace(ServiceIn(scratch_) +
                     Command{"--group", "daemon", "--include", "name:nothing", "--interval", "1h"});
    service_->AwaitOutput("Watching every process");
    Save(1);
  }
  void Save(int snapshots) {
    for (int i = 0; i < snapshots; ++i) {
      const Outcome saved = RunMlbpf({"snapshot", "--connect", scratch_ / "mlbpf.sock"});
      EXPECT_EQ(saved.status, 0) << saved.err;
      EXPECT_LT(saved.seconds, 5);
    }
  }
  void StopService() {
    service_->Signal(SIGTERM);
    const Outcome end = service_->Wait();
    EXPECT_EQ(end.status, 0) << end.err;
  }

  // The one file holds them all, and a member can query it.
  void ExpectWhole(const std::string& path, int snapshots) {
    const TempDir other;
    chmod(other.path().c_str(), 0755);
    RunTool({"cp", "-p", path, other / "copy"});
    for (const std::string& file : {path, other / "copy"}) {
      EXPECT_THAT(RunTool(kMember + Command{"sqlite3", file, "PRAGMA integrity_check",
                                            "SELECT count(*) FROM snapshots"}),
                  ElementsAre("ok", StrCat(snapshots)));
    }
    for (const char* side : {"-wal", "-shm", "-copy"})
      EXPECT_FALSE(fs::exists(path + side)) << side;
  }

  // With mlbpf, which the build's folder may keep from other users.
  size_t CountAsMember(const std::string& path) {
    fs::copy_file(Mlbpf(), scratch_ / "mlbpf", fs::copy_options::skip_existing);
    const Outcome list =
        Execute(kMember + Command{scratch_ / "mlbpf", "history", path, "--json", "-"});
    EXPECT_EQ(list.status, 0) << list.err;
    return Json::parse(list.out)["snapshots"].size();
  }

  std::optional<Child> service_;
};

TEST_F(HistoryReaders, ThatComeLaterSeeTheNewSnapshotsOnceTheyLetGo) {
  if (!InOwnPidNamespace()) return;
  StartService();
  {
    OpenQuery root(history_);
    OpenQuery member(history_, kMember);
    Save(5);
    EXPECT_EQ(CountAsMember(history_), 7);
    for (OpenQuery* query : {&root, &member}) {
      EXPECT_EQ(query->Ask(), 2);
      EXPECT_EQ(query->Ask("COMMIT;"), 7);
    }
  }
  Save(1);
  RunTool({"cp", "-p", history_, scratch_ / "backup"});
  EXPECT_EQ(CountAsMember(scratch_ / "backup"), 8);
  StopService();
  ExpectWhole(history_, 9);
}

TEST_F(HistoryReaders, ThatOutlastTheServiceLeaveItsFinalSnapshotInTheOneFile) {
  if (!InOwnPidNamespace()) return;
  StartService();
  OpenQuery query(history_);
  Save(5);
  StopService();
  ExpectWhole(history_, 8);
  EXPECT_EQ(query.Ask(), 2);

  // One reader is older than the restart, and the first lets go in the midst of it.
  OpenQuery second(history_, kMember);
  StartService();
  EXPECT_EQ(query.Wait().status, 0);
  Save(5);
  EXPECT_EQ(second.Ask(), 8);
  StopService();
  ExpectWhole(history_, 16);
  EXPECT_THAT(RunTool({"stat", "-c", "%a %U:%G", history_}), ElementsAre("640 root:daemon"));
}

TEST_F(HistoryReaders, CostNothingWhenTheServiceIsKilled) {
  if (!InOwnPidNamespace()) return;
  StartService();
  {
    OpenQuery query(history_, kMember);
    Save(3);
    service_->Signal(SIGKILL);
    service_->Wait();
  }
  EXPECT_EQ(Numbers().size(), 5);
  EXPECT_EQ(CountAsMember(history_), 5);
  EXPECT_EQ(OpenQuery(history_, kMember).first_count(), 5);
  StartService();
  StopService();
  ExpectWhole(history_, 8);
}

TEST_F(HistoryReaders, CostNothingWhenTheHistoryIsRotated) {
  if (!InOwnPidNamespace()) return;
  StartService();
  fs::rename(history_, scratch_ / "first");
  Save(1);
  ExpectWhole(scratch_ / "first", 2);
  OpenQuery query(history_);
  Save(3);
  fs::rename(history_, scratch_ / "second");
  Save(1);
  EXPECT_EQ(query.Wait().status, 0);
  ExpectWhole(scratch_ / "second", 4);
  StopService();
  ExpectWhole(history_, 2);
}

// sqlite3 maps the log's index, so a scan of it meets a file on which the service holds locks.
TEST_F(HistoryReaders, MayThemselvesBeScanned) {
  if (!InOwnPidNamespace()) return;
  StartService();
  OpenQuery query(history_);
  const auto locks = [&] {
    struct stat index {};
    stat((history_ + "-shm").c_str(), &index);
    return Execute({"grep", "-cE", StrCat(" ", service_->pid(), " [0-9a-f:]+:", index.st_ino, " "),
                    "/proc/locks"})
        .out;
  };
  ASSERT_EQ(locks(), "1\n");
  RunTool({Mlbpf(), "ctl", "add", StrCat(query.pid()), "--connect", scratch_ / "mlbpf.sock"});
  Save(1);
  query.Ask("CREATE TEMP TABLE makes_blocks(x);");
  Save(1);
  const Json process = JsonOf({"report", history_, "--pid", StrCat(query.pid())})["processes"][0];
  EXPECT_EQ(process["scanned"], true) << process["scan_note"];
  EXPECT_EQ(locks(), "1\n");
}

TEST_F(HistoryReaders, OfAReleasedFileStopNeitherRunNorAttach) {
  fs::copy_file(SourcePath("tests/fixtures/format1.mlbpf"), scratch_ / "real");
  fs::create_symlink("real", history_);
  chmod(history_.c_str(), 0644);
  OpenQuery before_run(history_);
  Record("tl");
  ExpectWhole(scratch_ / "real", before_run.first_count() + 1);

  OpenQuery before_attach(history_);
  Child shop({Program("history/shop"), "."});
  shop.AwaitStep();
  Attachment attachment(shop, {"-o", history_, "--interval", "20ms"});
  attachment.mlbpf().AwaitOutput("saved snapshot");
  OpenQuery later(history_);
  attachment.mlbpf().AwaitOutput(StrCat("saved snapshot ", later.first_count() + 5, " "));
  const Report report = attachment.Stop();
  EXPECT_EQ(report.status, 0);
  EXPECT_THAT(report.err, Not(HasSubstr("not saved")));
  ExpectWhole(scratch_ / "real", report.json["snapshot"]);
  EXPECT_TRUE(fs::is_symlink(history_));
}

}  // namespace
}  // namespace mlbpf::test::history_readers_test
