// Every command, the log, the metrics and the page give a process the same outcome.
#include "absl/strings/str_cat.h"
#include "gmock/gmock.h"
#include "tests/support/histories.h"
#include "tests/support/pid_namespace.h"
#include "tests/support/toolchain.h"
#include "tests/support/verdicts.h"
#include "tests/support/watched.h"

namespace mlbpf::test::outcomes_test {
namespace {

using absl::StrCat;
using testing::HasSubstr;
using testing::Not;

struct Row {
  std::string kind;
  std::string finding;  // Or empty.
  std::string check;    // Of a run. A process that was attached to may be checked less.
  int status;
  std::string logged;  // Empty if the log has no news of it.
  std::string program = "outcomes";
};

void PrintTo(const Row& row, std::ostream* out) { *out << row.kind; }

const Row kRows[] = {
    {"clean", "", "complete", 0, ""},
    {"suppressed", "", "complete", 0, ""},
    {"leak", "leak", "complete", 23, "LEAK"},
    {"empty_leak", "leak", "complete", 23, "LEAK"},
    {"double_free", "double-free", "complete", 23, "DOUBLE FREE"},
    {"overflow", "overflow", "complete", 23, "OVERFLOW"},
    {"uncertain", "", "partial", 0, "uncertain"},
    {"unjudged", "", "partial", 0, "50 MiB was not judged"},
    {"unreadable", "", "failed", 125, "NOT CHECKED  its scan failed"},
    {"untraceable", "", "failed", 125, "NOT CHECKED  it could not be traced", "outcomes_stripped"},
};

class EachOutcome : public testing::TestWithParam<Row> {
 protected:
  EachOutcome() { WriteFile(scratch_ / "rules", "leak:lose_excused\n").IgnoreError(); }

  void ExpectOutcome(const std::string& where, const Json& process) const {
    const Json& outcome = process.at("outcome");
    EXPECT_EQ(outcome["findings"], row_.finding.empty() ? Json::array() : Json({row_.finding}))
        << where;
    EXPECT_EQ(outcome["check"], row_.check) << where << outcome;
    EXPECT_EQ(outcome["uncertain"], row_.kind == "uncertain") << where;
    EXPECT_EQ(outcome["unjudged_bytes"] != 0, row_.kind == "unjudged") << where;
  }

  void ExpectReport(const std::string& where, const Command& source) const {
    const Outcome report = RunMlbpf(Command{"report", "--json", "-"} + source);
    EXPECT_EQ(report.status, row_.status) << where;
    ExpectOutcome(where, Report{.json = Json::parse(report.out)}.process(row_.program));
    EXPECT_EQ(RunMlbpf(Command{"report", "--fail-on", "unchecked"} + source).status,
              row_.check == "partial" ? 23 : row_.status)
        << where;
  }

  void ExpectMetrics(const std::string& metrics) const {
    const std::string command = StrCat("{command=\"", row_.program, "\"");
    const auto has = [&](const std::string& start) {
      return metrics.find("\nmlbpf_process_" + start) != metrics.npos;
    };
    EXPECT_EQ(has("findings" + command), !row_.finding.empty());
    EXPECT_EQ(has(StrCat("findings", command, ",kind=\"", row_.finding, "\"} 1\n")),
              !row_.finding.empty());
    EXPECT_EQ(has("failed_checks" + command + "} 1\n"), row_.check == "failed");
    EXPECT_EQ(has("unjudged_bytes" + command), row_.kind == "unjudged");
    EXPECT_EQ(has("uncertain_lost_bytes" + command), row_.kind == "uncertain");
  }

  const Row& row_ = GetParam();
  TempDir scratch_;
  const Command target_ = {Program("proofs/" + row_.program), row_.kind};
  const Command options_ = {"--check", "overflow", "--suppressions", scratch_ / "rules"};
};

TEST_P(EachOutcome, IsTheSameEverywhere) {
  if (!InOwnPidNamespace()) return;
  const Report run = Trace(options_ + Command{"-o", scratch_ / "run"}, target_);
  EXPECT_EQ(run.status, row_.status) << run.err;
  ExpectOutcome("run", run.process());
  EXPECT_EQ(run.err.find("no leaks") != run.err.npos, row_.logged.empty()) << run.err;
  ExpectReport("the report of run", {scratch_ / "run"});

  {
    Child target(target_);
    target.AwaitStep();
    Attachment attachment(target,
                          options_ + Command{"-o", scratch_ / "attach", "--interval", "1h"});
    target.Step();
    target.AwaitStep();
    const Report attach = attachment.Stop();
    EXPECT_EQ(attach.status, row_.status) << attach.out;
    ExpectOutcome("attach", attach.process());
    ExpectReport("the report of attach", {scratch_ / "attach"});
  }

  Child target(target_);
  target.AwaitStep();
  const std::string rule = "name:" + row_.program;
  Child service(ServiceIn(scratch_) + options_ + Command{"--include", rule, "--interval", "1h"});
  service.AwaitOutput("Watching every process");
  const Command connect = {"--connect", scratch_ / "mlbpf.sock"};
  EXPECT_EQ(RunMlbpf(Command{"ctl", "add", StrCat(target.pid())} + connect).status,
            row_.kind == "untraceable" ? 125 : 0);
  target.Step();
  target.AwaitStep();
  RunTool(Command{Mlbpf(), "snapshot"} + connect);
  ExpectReport("the report of the service", connect + Command{"--pid", StrCat(target.pid())});

  const Json latest = JsonOf(Command{"status"} + connect).at("latest");
  EXPECT_EQ(latest["exit_status"], row_.status);
  ASSERT_EQ(latest["troubled"].size(), row_.status != 0 || row_.kind == "uncertain");
  if (!latest["troubled"].empty()) ExpectOutcome("status", latest["troubled"][0]);
  EXPECT_EQ(latest["partly_judged"], row_.kind == "unjudged" ? 1 : 0);

  const auto get = [&](const std::string& route) {
    return Execute({"curl", "-s", "--noproxy", "*", "--unix-socket", scratch_ / "mlbpf.sock",
                    "http://mlbpf" + route})
        .out;
  };
  ExpectMetrics(get("/metrics"));
  ExpectOutcome("the page",
                Report{.json = Json::parse(get("/api/v1/view/machine"))}.process(row_.program));

  service.Signal(SIGTERM);
  const Outcome ended = service.Wait();
  const std::string log = ended.out + ended.err;
  if (row_.logged.empty()) {
    EXPECT_THAT(log, Not(testing::ContainsRegex("LEAK|FREE|NOT CHECKED|not judged")));
  } else {
    EXPECT_THAT(log, HasSubstr(row_.logged));
  }
}

INSTANTIATE_TEST_SUITE_P(Outcomes, EachOutcome, testing::ValuesIn(kRows),
                         testing::PrintToStringParamName());

TEST(Outcomes, WhatWasNotCheckedFailsOnlyOnRequest) {
  const Command clean = {Program("proofs/outcomes"), "clean"};
  const std::vector<std::pair<Command, Command>> runs = {
      {{"--no-scan"}, clean},
      {{}, Command{"env"} + clean},
      {{}, {"sh", "-c", Program("proofs/outcomes_stripped") + "; true"}}};
  for (const auto& [options, command] : runs) {
    EXPECT_EQ(Trace(options, command).status, 0) << command[0];
    EXPECT_EQ(Trace(options + Command{"--fail-on", "unchecked"}, command).status, 23) << command[0];
  }
  for (const bool is_strict : {false, true}) {
    Child target(clean);
    target.AwaitStep();
    Attachment attachment(target, is_strict ? Command{"--fail-on", "unchecked"} : Command{});
    target.Wait();
    EXPECT_EQ(attachment.Wait().status, is_strict ? 23 : 0);
  }
}

// Of the ended processes that have sites but no findings, the service keeps 32.
TEST(Outcomes, SuppressedLeaksDoNotKeepAnEndedProcess) {
  if (!InOwnPidNamespace()) return;
  const TempDir scratch;
  ASSERT_TRUE(WriteFile(scratch / "rules", "leak:lose_excused\n").ok());
  Watched watched({"--suppressions", scratch / "rules", "--interval", "1h"});
  std::vector<pid_t> pids;
  for (int i = 0; i < 35; ++i) {
    Child target({Program("proofs/outcomes"), i == 0 ? "leak" : "suppressed"});
    target.AwaitStep();
    ASSERT_EQ(watched.service().Ask({"ctl", "add", StrCat(target.pid())}).status, 0);
    target.Step();
    target.AwaitStep();
    watched.service().CatchUp();
    pids.push_back(target.pid());
  }
  EXPECT_EQ(watched.Now(pids[0])["outcome"]["findings"], Json({"leak"}));
  EXPECT_EQ(watched.Last(pids[1]), nullptr);
  EXPECT_NE(watched.Last(pids.back()), nullptr);
}

}  // namespace
}  // namespace mlbpf::test::outcomes_test
