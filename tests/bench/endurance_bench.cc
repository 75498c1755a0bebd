// Runs the long forms of the end-to-end tests that repeat an experiment to catch what is rare.
#include <cstdio>
#include <string>

#include "tests/bench/verdict.h"
#include "tests/support/child.h"
#include "tests/support/long_form.h"
#include "tests/support/paths.h"

int main() {
  namespace test = mlbpf::test;
  test::Targets targets;
  for (const std::string filter :
       {"GeneratedPrograms.*", "HealthyServer.*", "Inspect*.*", "KillingMlbpf.*",
        "RunningProofs.ATable*", "*/HistoryKills.*", "LegalCode.*", "LiveScan.*", "Python.Flask*",
        "Redis.ManyKeys*", "Stacks.Tell*", "Verdicts.AThreadThatIsKilled*"}) {
    const test::Outcome outcome =
        test::Execute({"env", std::string(test::kLongFormVariable) + "=1",
                       test::BuildPath("tests/e2e_tests"), "--gtest_filter=" + filter});
    // A filter that matches no test would pass too.
    const bool passed =
        outcome.status == 0 && outcome.out.find("[       OK ]") != std::string::npos;
    if (!passed) printf("%s%s", outcome.out.c_str(), outcome.err.c_str());
    targets.Check(passed,
                  filter + " in " + std::to_string(static_cast<int>(outcome.seconds)) + " s");
  }
  return targets.status();
}
