// These tests run inside the guest that guest.sh boots: they start units and make cgroups.
#include <sys/utsname.h>

#include <csignal>
#include <filesystem>

#include "absl/strings/str_cat.h"
#include "tests/support/heaps.h"

namespace mlbpf::test {
namespace {

using ::testing::HasSubstr;
using ::testing::StartsWith;

class Guest : public ::testing::Test {
 protected:
  void SetUp() override {
    ASSERT_TRUE(std::filesystem::exists("/etc/mlbpf-guest")) << "Run this through guest.sh.";
  }

  static Command Service(const std::string& name) {
    return {Program("guest/on_signal"), "/tmp/" + name};
  }
  static void AwaitLog(const std::string& name, const std::string& text) {
    Await(name + " to log " + text,
          [&] { return ReadFile("/tmp/" + name).value_or("").ends_with(text + "\n"); });
  }
  static void Serve(const std::string& name, pid_t pid) {
    ASSERT_GT(pid, 1);
    kill(pid, SIGUSR1);
    AwaitLog(name, "served");
  }

  static pid_t StartUnit(const std::string& name) {
    const Command command = Service(name);
    EXPECT_TRUE(WriteFile("/etc/systemd/system/" + name + ".service",
                          absl::StrCat("[Unit]\nDefaultDependencies=no\n[Service]\nExecStart=",
                                       command[0], " ", command[1], "\n"))
                    .ok());
    EXPECT_EQ(Execute({"systemctl", "start", name}).status, 0);
    AwaitLog(name, "ready");
    return std::stoi(Execute({"systemctl", "show", "--value", "-pMainPID", name}).out);
  }

  static Command InCgroup(const std::string& cgroup, const Command& command) {
    std::filesystem::create_directories(cgroup);
    return Command{"sh", "-c", R"(echo $$ >"$0/cgroup.procs" && exec "$@")", cgroup} + command;
  }

  static void ExpectOneRequest(const Report& report, const std::vector<pid_t>& pids) {
    std::vector<pid_t> traced;
    for (const Json& process : report.json["processes"]) {
      traced.push_back(process["pid"]);
      EXPECT_EQ(process["coverage"], "since-attach");
      EXPECT_EQ(CountsIn(process, "serve_request", "malloc"), (Counts{10, 0, 770}));
    }
    EXPECT_THAT(traced, ::testing::UnorderedElementsAreArray(pids));
  }
};

TEST_F(Guest, DoctorAcceptsLinux61WithPerfUprobes) {
  utsname system;
  uname(&system);
  EXPECT_THAT(system.release, StartsWith("6.1."));
  const Outcome outcome = Execute({Mlbpf(), "doctor"});
  EXPECT_EQ(outcome.status, 0) << outcome.out << outcome.err;
  EXPECT_THAT(outcome.out, HasSubstr("perf"));
}

TEST_F(Guest, RunCountsSeveralHeapsWithFullStacks) {
  const Report report =
      Trace({"--resource", "lease:open=lease_take,close=lease_return,weight=arg2"},
            {Program("heaps/leases"), "weights"});
  ExpectFlawless(report);
  EXPECT_EQ(report.process()["coverage"], "exact");
  EXPECT_EQ(CountsIn(report.process(), "take_heavy", "lease"), (Counts{4, 0, 400}));
  EXPECT_EQ(CountsIn(report.process(), "take_and_return", "lease"), (Counts{5, 5, 0}));
  const Json pool = SiteIn(report.process(), "lease_take");
  EXPECT_EQ(pool.at("verdicts")["reachable"]["bytes"], 4096);
  EXPECT_THAT(Functions(pool["stack"]), ::testing::IsSupersetOf({"take_heavy", "main", "_start"}));
}

TEST_F(Guest, RunSeesEveryThread) {
  const Report report = Trace({}, {Program("heaps/aged_blocks"), "0", "100"});
  ExpectFlawless(report);
  EXPECT_EQ(SitesIn(report.process(), "make_old").size(), 2);  // With the buffer of printf.
  EXPECT_EQ(CountsIn(report.process(), "make_many", "malloc"), (Counts{100, 100, 0}));
}

TEST_F(Guest, AttachProvesALeakInARunningProcess) {
  Child target(Service("plain"));
  AwaitLog("plain", "ready");
  Attachment attachment(target);
  Serve("plain", target.pid());
  const Report report = attachment.Stop();
  ExpectOneRequest(report, {target.pid()});
  EXPECT_EQ(report.status, 23) << report.out << report.err;
  target.Signal(SIGTERM);
  EXPECT_EQ(target.Wait().status, 0);
}

TEST_F(Guest, AttachTakesOneUnitAndNotItsNamesake) {
  const pid_t billing = StartUnit("billing");
  const pid_t other = StartUnit("billing2");
  Attachment attachment({"--unit", "billing"});
  Serve("billing", billing);
  Serve("billing2", other);
  ExpectOneRequest(attachment.Stop(), {billing});
  EXPECT_EQ(Execute({"systemctl", "is-active", "billing"}).out, "active\n");
}

TEST_F(Guest, AttachWaitsForAUnit) {
  Attachment attachment({"--unit", "late.service", "--wait"});
  const pid_t late = StartUnit("late");
  attachment.mlbpf().AwaitOutput(absl::StrCat("Tracing pid ", late));
  Serve("late", late);
  const Report report = attachment.Stop();
  EXPECT_EQ(report.process("on_signal")["pid"], late);
  EXPECT_EQ(CountsIn(report.process("on_signal"), "serve_request", "malloc"), (Counts{10, 0, 770}));
}

TEST_F(Guest, AttachTakesACgroupWithThoseBelowIt) {
  const Child top(InCgroup("/sys/fs/cgroup/jobs", Service("top")));
  const Child below(InCgroup("/sys/fs/cgroup/jobs/night", Service("below")));
  const Child other(InCgroup("/sys/fs/cgroup/jobs2", Service("other")));
  for (const char* name : {"top", "below", "other"}) AwaitLog(name, "ready");
  Attachment attachment({"--cgroup", "/sys/fs/cgroup/jobs"});
  Serve("top", top.pid());
  Serve("below", below.pid());
  Serve("other", other.pid());
  ExpectOneRequest(attachment.Stop(), {top.pid(), below.pid()});
}

TEST_F(Guest, AttachWaitsForAProcessToBeMovedIntoACgroup) {
  const Child moved(Service("moved"));
  AwaitLog("moved", "ready");
  Attachment attachment({"--cgroup", "/later", "--wait"});
  std::filesystem::create_directory("/sys/fs/cgroup/later");
  ASSERT_TRUE(WriteFile("/sys/fs/cgroup/later/cgroup.procs", absl::StrCat(moved.pid())).ok());
  attachment.mlbpf().AwaitOutput(absl::StrCat("Tracing pid ", moved.pid()));
  Serve("moved", moved.pid());
  ExpectOneRequest(attachment.Stop(), {moved.pid()});
}

TEST_F(Guest, AUnitThatIsNotRunningIsRefused) {
  const Outcome outcome = Execute({Mlbpf(), "attach", "--unit", "absent"});
  EXPECT_EQ(outcome.status, 125);
  EXPECT_THAT(outcome.err, ::testing::AllOf(HasSubstr("absent.service"), HasSubstr("--wait")));
}

}  // namespace
}  // namespace mlbpf::test
