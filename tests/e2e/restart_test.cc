// A history that spans restarts of the service keeps its processes apart, and each one together.
#include <csignal>
#include <optional>

#include "absl/strings/str_cat.h"
#include "gmock/gmock.h"
#include "tests/support/histories.h"
#include "tests/support/pid_namespace.h"
#include "tests/support/toolchain.h"
#include "tests/support/verdicts.h"

namespace mlbpf::test::restart_test {
namespace {

using absl::StrCat;
using testing::HasSubstr;
using testing::Not;

class Restart : public testing::Test {
 protected:
  void StartService() {
    service_.emplace(ServiceIn(scratch_) + Command{"--include", "name:worker", "--interval", "1h"})
        .AwaitOutput("Watching every process");
  }

  void StopService(int signal) {
    service_->Signal(signal);
    service_->Wait();
  }

  void Trace(const Child& worker) {
    RunTool(Command{Mlbpf(), "ctl", "add", StrCat(worker.pid())} + connect_);
  }
  void Snapshot(const std::string& name) {
    RunTool(Command{Mlbpf(), "snapshot", "--name", name} + connect_);
  }

  static void Work(Child& worker, int steps = 1) {
    for (int step = 0; step < steps; ++step) {
      worker.Step();
      worker.AwaitStep();
    }
  }

  Json View(const std::string& route) {
    return Json::parse(Execute({"curl", "-s", "--noproxy", "*", "--unix-socket",
                                scratch_ / "mlbpf.sock", "http://mlbpf/api/v1/view/" + route})
                           .out);
  }

  std::string ViewIdOf(pid_t pid) {
    const Json machine = View("machine");
    for (const Json& process : machine.at("processes")) {
      if (process["pid"] == pid && process["ended"] == false) return process["id"];
    }
    throw std::runtime_error(machine.dump());
  }

  // The changes of the lost bytes of each process that has the pid.
  std::vector<int64_t> LostBytes(const std::string& from, const std::string& to, pid_t pid) {
    const Json diff = JsonOf({"diff", history_ + from, history_ + to});
    std::vector<int64_t> changes;
    for (const Json& process : diff.at("processes")) {
      if (process["pid"] != pid) continue;
      changes.push_back(0);
      for (const Json& site : SitesIn(process, "lose_batch"))
        changes.back() += site["live_bytes"].get<int>();
    }
    return changes;
  }

  TempDir scratch_;
  const std::string history_ = scratch_ / "history.mlbpf";
  const Command connect_ = {"--connect", scratch_ / "mlbpf.sock"};
  std::optional<Child> service_;
};

TEST_F(Restart, DiffsAndLinksFollowEachProcess) {
  if (!InOwnPidNamespace()) return;
  StartService();
  Child plain({Program("proofs/worker"), "100"});
  Child execed({Program("proofs/worker"), "1000", "exec"});
  std::optional<Child> replaced(Command{Program("proofs/worker"), "3000"});
  const pid_t reused = replaced->pid();
  for (Child* worker : {&plain, &execed, &*replaced}) {
    worker->AwaitStep();
    Trace(*worker);
  }
  Work(execed);
  Trace(execed);
  for (Child* worker : {&plain, &execed, &*replaced}) Work(*worker, 5);
  Snapshot("before");
  const std::string link = ViewIdOf(execed.pid());
  const std::string old_owner = ViewIdOf(reused);

  StopService(SIGTERM);
  replaced.reset();
  // This counter is the PID namespace's own.
  ASSERT_TRUE(WriteFile("/proc/sys/kernel/ns_last_pid", StrCat(reused - 1)).ok());
  ASSERT_EQ(replaced.emplace(Command{Program("proofs/worker"), "3000"}).pid(), reused);
  replaced->AwaitStep();
  StartService();
  for (Child* worker : {&plain, &execed, &*replaced}) {
    Trace(*worker);
    Work(*worker, 2);
  }
  Snapshot("after");

  // What was lost before is still lost, and the new service has seen two more batches.
  EXPECT_THAT(LostBytes("@before", "@after", plain.pid()), testing::ElementsAre(2'000));
  EXPECT_THAT(LostBytes("@before", "@after", execed.pid()), testing::ElementsAre(20'000));
  EXPECT_THAT(LostBytes("@before", "@after", reused),
              testing::UnorderedElementsAre(60'000, -150'000));
  EXPECT_THAT(
      RunMlbpf({"diff", history_ + "@before", history_ + "@after", "--pid", StrCat(plain.pid())})
          .out,
      Not(HasSubstr("SHRANK")));
  EXPECT_THAT(RunMlbpf({"history", history_}).out, HasSubstr("new trace"));

  EXPECT_EQ(ViewIdOf(execed.pid()), link);
  EXPECT_NE(ViewIdOf(reused), old_owner);
  EXPECT_TRUE(View("sites?process=" + old_owner).contains("error"));
  // Links that release 0.1.0 made have the pid and the count of its programs.
  for (const std::string& id : {link, StrCat(execed.pid(), ".1")}) {
    EXPECT_EQ(View("sites?process=" + id).at("overview").at("lost_bytes"), 20'000) << id;
  }
  const auto points = [&](const std::string& id) {
    return View("series?process=" + id).at("points").size();
  };
  EXPECT_GE(points(link), points(ViewIdOf(reused)) + 2);
  const Json findings = View("machine").at("findings");
  EXPECT_EQ(
      std::ranges::count(findings, Json(link), [](const Json& one) { return one["process"]; }), 1);
}

TEST_F(Restart, ADiffFromBeforeTheProbesShowsWhatWasLost) {
  if (!InOwnPidNamespace()) return;
  Child worker({Program("proofs/worker"), "20000"});
  worker.AwaitStep();
  service_.emplace(ServiceIn(scratch_) + Command{"--include", "name:nothing", "--interval", "1h"})
      .AwaitOutput("Watching every process");
  Snapshot("untraced");
  Trace(worker);
  Work(worker, 3);
  Snapshot("traced");
  StopService(SIGKILL);

  const Command diff = {"diff", history_ + "@first", history_ + "@last"};
  EXPECT_THAT(RunMlbpf(diff).out, HasSubstr("lose_batch"));
  EXPECT_EQ(RunMlbpf(diff + Command{"--max-growth", "100KiB"}).status, 23);
  EXPECT_THAT(LostBytes("@first", "@last", worker.pid()), testing::ElementsAre(600'000));
}

}  // namespace
}  // namespace mlbpf::test::restart_test
