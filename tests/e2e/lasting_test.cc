// The service lasts: nothing stalls it, it lets go of what it no longer needs, and it recovers from
// running out. `./dev bench harm lasting` has the long forms.
#include <sys/resource.h>

#include <chrono>
#include <csignal>
#include <deque>
#include <filesystem>

#include "gmock/gmock.h"
#include "tests/support/passing_programs.h"
#include "tests/support/pid_namespace.h"
#include "tests/support/verdicts.h"
#include "tests/support/watched.h"

namespace mlbpf::test::lasting_test {
namespace {

using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::Not;

// A file that mlbpf has not read yet.
std::string NewProgram(const TempDir& directory, const std::string& name) {
  std::filesystem::copy_file(Program("service/tenant"), directory / name);
  return directory / name;
}

bool LeaksIn(const Json& process, const std::string& function) {
  return std::ranges::any_of(SitesIn(process, function), [](const Json& site) {
    return !site.value("verdicts", Json()).is_null() && LostBlocks(site) > 0;
  });
}

Json UntilLeakIn(Watched& watched, const Child& process, const std::string& function) {
  return watched.Until(process.pid(), "a leak in " + function,
                       [&](const Json& listed) { return LeaksIn(listed, function); });
}

TEST(SlowScan, HoldsUpNoSnapshotAndIsReportedWhenItEnds) {
  if (!InOwnPidNamespace()) return;
  Child large({Program("untidy/large_heap"), "1000"});
  large.AwaitStep();
  Watched watched({"--pin", "name:large_heap", "--interval", "500ms"});
  watched.Until(large.pid(), "a snapshot during its scan", [](const Json& process) {
    return process.value("scan_note", Json()) == "a scan is still under way";
  });
  Tenant small(watched.service(), "small");
  small.Do("l");
  UntilLeakIn(watched, small, "lose_order");

  const Json process = UntilLeakIn(watched, large, "lose_slowly");
  EXPECT_THAT(process["scan_note"].dump(), HasSubstr("those of a scan that began"));
  EXPECT_EQ(LeakingSites(process).size(), 1);
  watched.service().mlbpf().AwaitOutput("at lose_slowly");
}

TEST(VastAddressSpaces, AreScannedWithinOneSnapshot) {
  if (!InOwnPidNamespace()) return;
  const TempDir directory;
  Child sanitized(
      {Compile({"gcc", "-fsanitize=address"}, "untidy/large_heap.c", directory / "sanitized"),
       "1"});
  Child sparse({Program("untidy/large_heap"), "1", "16"});
  for (Child* target : {&sanitized, &sparse}) target->AwaitStep();
  Watched watched({"--interval", "1h"});
  for (const Child* target : {&sanitized, &sparse}) {
    watched.Until(target->pid(), "a scan that the snapshot has waited for",
                  [](const Json& process) {
                    return process.value("scanned", false) && !process["sites"].empty() &&
                           process["scan_note"].dump().find("earlier") == std::string::npos;
                  });
  }
  UntilLeakIn(watched, sparse, "lose_slowly");
}

// A reader that is stopped stands for one that is deep in a huge debug file.
class SlowReader : public testing::Test {
 protected:
  static pid_t StopReaderOf(Attachment& service) {
    const std::vector<pid_t> pids = WithChildren(service.mlbpf().pid());
    if (pids.size() != 2) throw std::runtime_error("the service has no single reader");
    kill(pids[0], SIGSTOP);
    return pids[0];
  }

  TempDir directory_;
};

TEST_F(SlowReader, OfNamesIsLoggedAndHoldsUpNoOtherProcess) {
  if (!InOwnPidNamespace()) return;
  Watched watched(kOnlyWhatIsAdded);
  Tenant slow(watched.service(), "slow", NewProgram(directory_, "slow"));
  // After this, the only frames that have no names yet are the program's own.
  slow.Do("g");
  watched.Until(slow.pid(), "its names", [](const Json& process) {
    return !SitesIn(process, "__libc_start_main").empty() && !SitesIn(process, "main").empty();
  });
  const pid_t reader = StopReaderOf(watched.service());
  slow.Do("l");
  const Json unnamed = watched.Until(slow.pid(), "its leak", [](const Json& process) {
    return HasVerdicts(process) && !LeakingSites(process).empty();
  });
  EXPECT_EQ(Functions(LeakingSites(unnamed)[0]["stack"])[0], "?");

  pid_t brief_pid = 0;
  {
    Tenant brief(watched.service(), "brief", NewProgram(directory_, "brief"));
    brief_pid = watched.Until(brief.pid(), "since-attach")["pid"];
    brief.Do("o");
    UntilLeakIn(watched, brief, "lose_invoice");
  }
  EXPECT_TRUE(LeaksIn(watched.Now(brief_pid), "lose_invoice"));
  watched.service().mlbpf().AwaitOutput(directory_ / "slow is slow to read");

  kill(reader, SIGCONT);
  UntilLeakIn(watched, slow, "lose_order");
  watched.service().mlbpf().AwaitOutput("at lose_order");
}

TEST_F(SlowReader, OfAnExecutableHoldsUpOnlyThatProcess) {
  if (!InOwnPidNamespace()) return;
  Watched watched(kOnlyWhatIsAdded);
  Tenant earlier(watched.service(), "earlier");
  const pid_t reader = StopReaderOf(watched.service());
  Tenant slow(watched.service(), "slow", NewProgram(directory_, "slow"));
  EXPECT_EQ(watched.UntilReason(slow.pid(), "slow is still being read")["coverage"], "counters");
  earlier.Do("l");
  UntilLeakIn(watched, earlier, "lose_order");

  kill(reader, SIGCONT);
  watched.Until(slow.pid(), "since-attach");
  slow.Do("l");
  UntilLeakIn(watched, slow, "lose_order");
}

TEST_F(SlowReader, DoesNotKeepTheServiceFromStopping) {
  if (!InOwnPidNamespace()) return;
  Watched watched(kOnlyWhatIsAdded);
  Tenant earlier(watched.service(), "earlier");
  StopReaderOf(watched.service());
  Tenant slow(watched.service(), "slow", NewProgram(directory_, "slow"));
  const Report report = watched.service().Stop();
  EXPECT_THAT(report.process("slow")["coverage_reason"].dump(), HasSubstr("is still being read"));
  EXPECT_LT(report.seconds, 55) << "the reader's time limit is a minute";
}

TEST(DeletedPrograms, LeaveNothingOpenAndKeepTheirNames) {
  if (!InOwnPidNamespace()) return;
  Watched watched(kOnlyWhatIsAdded);
  PassingPrograms programs(watched.service());
  const auto settle = [&] {
    watched.service().CatchUp();
    Await("their files to be let go", [&] { return programs.HeldFiles().empty(); });
    return programs.Descriptors();
  };
  programs.Run(3);
  const int descriptors = settle();
  programs.Run(20);
  EXPECT_THAT(programs.HeldFiles(), Not(IsEmpty())) << "this test cannot see what is held";
  settle();
  Await("no more descriptors than before", [&] { return programs.Descriptors() <= descriptors; });

  const Report report = watched.service().Stop();
  int named = 0;
  for (const Json& process : report.json["processes"]) {
    named += std::ssize(SitesIn(process, "hoard_page"));
  }
  EXPECT_EQ(named, 23);
}

TEST(ClosedFile, IsTheSameWhenItsProcessIsProbedAgain) {
  if (!InOwnPidNamespace()) return;
  Watched watched(kOnlyWhatIsAdded);
  Tenant tenant(watched.service(), "tenant");
  const std::string pid = std::to_string(tenant.pid());
  tenant.Do("l");
  UntilLeakIn(watched, tenant, "lose_order");
  ASSERT_EQ(watched.service().Ask({"ctl", "remove", pid}).status, 0);
  const ProcessDir service(watched.service().mlbpf().pid());
  watched.Until(tenant.pid(), "its file to be closed", [&](const Json&) {
    return std::ranges::none_of(service.List("fd").value(), [&](int fd) {
      return service.ReadLink(absl::StrCat("fd/", fd)).value_or("").ends_with("/tenant");
    });
  });
  ASSERT_EQ(watched.service().Ask({"ctl", "add", pid}).status, 0);
  watched.Until(tenant.pid(), "since-attach");
  tenant.Do("l");
  EXPECT_EQ(LostBlocks(SiteIn(watched.Now(tenant.pid()), "lose_order")), 20);
}

// While the service starts, it briefly holds almost twice as many descriptors as it keeps.
size_t SettledDescriptors(pid_t pid) {
  size_t count = 0;
  auto changed = std::chrono::steady_clock::now();
  Await("a steady number of descriptors", [&] {
    const auto now = std::chrono::steady_clock::now();
    const size_t listed = ProcessDir(pid).List("fd")->size();
    if (listed != count) changed = now;
    count = listed;
    return now - changed > std::chrono::seconds(1);
  });
  return count;
}

TEST(Descriptors, ThatRunOutAreLoggedShownAndRecoveredFrom) {
  if (!InOwnPidNamespace()) return;
  const TempDir directory;
  Watched watched({"--include", "name:tenant", "--interval", "1h"});
  Child& service = watched.service().mlbpf();
  ASSERT_EQ(watched.service().Ask({"snapshot"}).status, 0);
  rlimit usual{};
  ASSERT_EQ(prlimit(service.pid(), RLIMIT_NOFILE, nullptr, &usual), 0);
  const rlimit low = {SettledDescriptors(service.pid()) + 45, usual.rlim_max};
  ASSERT_EQ(prlimit(service.pid(), RLIMIT_NOFILE, &low, nullptr), 0);
  std::deque<Child> tenants;
  for (int i = 0; i < 16; ++i) {
    tenants.emplace_back(Command{NewProgram(directory, absl::StrCat("program", i)), "tenant"});
  }
  service.AwaitOutput("short of resources, so findings may be missing: Too many open files");
  std::string status;
  Await("the status", [&] {
    return (status = watched.service().Ask({"status"}).out).find("short of") != status.npos;
  });
  EXPECT_THAT(status, Not(HasSubstr("No findings so far")));
  EXPECT_EQ(watched.service().Ask({"snapshot"}).status, 0);
  EXPECT_THAT(watched.service().Ask({"report", "--json", "-"}).out,
              HasSubstr("waiting for its turn: mlbpf is short of resources"));

  ASSERT_EQ(prlimit(service.pid(), RLIMIT_NOFILE, &usual, nullptr), 0);
  service.AwaitOutput("has enough resources again");
  for (const Child& tenant : tenants) watched.Until(tenant.pid(), "since-attach");
  EXPECT_THAT(watched.service().Ask({"status"}).out, HasSubstr("No findings so far"));
  tenants.back().Send("l\n");
  UntilLeakIn(watched, tenants.back(), "lose_order");
  EXPECT_THAT(service.err(), Not(HasSubstr("not saved")));
}

TEST(RemovedProcess, StaysRemovedAfterARestartUntilItIsAdded) {
  if (!InOwnPidNamespace()) return;
  const TempDir directory;
  Child removed({Program("core/bystander")});
  Child other({Program("service/tenant"), "other"});
  const auto ask = [&](const Command& words) {
    return Execute(Command{Mlbpf()} + words + Command{"--connect", directory / "mlbpf.sock"});
  };
  const auto reasons_after = [&](const Command& options, const Command& order) {
    Child service(ServiceIn(directory) + ExcludeThisProgram() + options);
    service.AwaitOutput("Watching every process");
    EXPECT_EQ(ask({"snapshot"}).status, 0);
    if (!order.empty()) {
      EXPECT_EQ(ask(order + Command{std::to_string(removed.pid())}).status, 0);
    }
    EXPECT_EQ(ask({"snapshot"}).status, 0);
    std::map<pid_t, Json> reasons;
    const Json report = Json::parse(ask({"report", "--json", "-"}).out);
    for (const Json& process : report["processes"]) {
      reasons[process["pid"]] = process["coverage_reason"];
    }
    return reasons;
  };
  reasons_after({"--include", "name:nothing"}, {"ctl", "remove"});
  EXPECT_EQ(std::filesystem::status(directory / "history.mlbpf.removed").permissions(),
            std::filesystem::perms(0600));
  const Command pins = {"--pin", "name:bystander", "--pin", "name:other"};
  for (int restart = 0; restart < 2; ++restart) {
    std::map<pid_t, Json> reasons = reasons_after(pins, {});
    EXPECT_EQ(reasons.at(removed.pid()), "removed with mlbpf ctl");
    EXPECT_NE(reasons.at(other.pid()), "removed with mlbpf ctl");
  }
  EXPECT_THAT(Execute(ServiceIn(directory) + Command{"--exact"}).err,
              HasSubstr("--exact would probe processes that were removed"));
  reasons_after(pins, {"ctl", "add"});
  EXPECT_NE(reasons_after(pins, {}).at(removed.pid()), "removed with mlbpf ctl");
  EXPECT_FALSE(std::filesystem::exists(directory / "history.mlbpf.removed"));
}

}  // namespace
}  // namespace mlbpf::test::lasting_test
