// A second mlbpf watches the service while that is kept busy: by processes that leak, by others
// that come and go, by ten snapshots a minute, and by clients. It must find nothing lost and
// nothing growing.
//
// usage: self_bench [SECONDS]

#include <deque>

#include "absl/strings/str_format.h"
#include "base/clock.h"
#include "tests/bench/verdict.h"
#include "tests/support/pid_namespace.h"
#include "tests/support/verdicts.h"

int main(int argc, char** argv) {
  namespace test = mlbpf::test;
  test::EnterOwnPidNamespace(argv);
  const int seconds = argc > 1 ? std::stoi(argv[1]) : 600;
  test::Attachment service(test::Attachment::AllPids{}, {"--include", "name:drip", "--include",
                                                         "name:bystander", "--interval", "6s"});
  std::deque<test::Child> leakers, tenants;
  for (int i = 0; i < 4; ++i) leakers.emplace_back(test::Command{test::Program("guest/drip")});
  const auto keep_busy = [&](double duration) {
    for (const double end = mlbpf::MonotonicSeconds() + duration;
         mlbpf::MonotonicSeconds() < end;) {
      tenants.emplace_back(test::Command{test::Program("core/bystander")});
      if (tenants.size() > 8) tenants.pop_front();
      for (const char* command : {"status", "report", "history"}) service.Ask({command});
      service.Ask({"diff", "@first", "@last"});
      usleep(500'000);
    }
  };
  test::Attachment watcher(service.mlbpf(), {"--interval", "10s"});
  keep_busy(seconds);
  const test::Report report = watcher.Stop();
  const test::Json& process = report.process("mlbpf");

  int growing = 0;
  for (const test::Json& site : process["sites"]) growing += site["growing"].get<bool>();
  test::Targets targets;
  targets.Check(test::HasVerdicts(process) && process["dropped_events"] == 0,
                absl::StrFormat("%s allocations seen in %d s, and scanned",
                                process["totals"]["allocs"].dump(), seconds));
  targets.Check(test::LeakingSites(process).empty() && process["errors"].empty(),
                absl::StrFormat("%d sites lose blocks, and %d frees are wrong",
                                test::LeakingSites(process).size(), process["errors"].size()));
  targets.Check(
      growing == 0 && process["growing"] == false,
      absl::StrFormat("%d sites grow; the process grows: %s", growing, process["growing"].dump()));
  if (targets.status() != 0) {
    printf("%s\n", process["growth"].dump().c_str());
    for (const test::Json& site : process["sites"]) {
      if (site["growing"] == false) continue;
      printf("%s bytes: %s\n", site["live_bytes"].dump().c_str(),
             test::Json(test::Functions(site["stack"])).dump().c_str());
    }
  }
  return targets.status();
}
