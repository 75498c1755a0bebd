// Thousands of programs, each with its own build of an allocator, run under the service and are
// deleted. It must hold no more after the last than after a tenth of them.
//
// usage: lasting_bench [PROGRAMS]

#include "absl/strings/str_format.h"
#include "tests/bench/verdict.h"
#include "tests/support/passing_programs.h"
#include "tests/support/pid_namespace.h"
#include "tests/support/verdicts.h"
#include "tests/support/watched.h"

int main(int argc, char** argv) {
  namespace test = mlbpf::test;
  constexpr int kIntervalSeconds = 2;
  test::EnterOwnPidNamespace(argv);
  const int count = argc > 1 ? std::stoi(argv[1]) : 2000;
  test::Watched watched(
      {"--include", "name:nothing", "--interval", absl::StrCat(kIntervalSeconds, "s")});
  test::PassingPrograms programs(watched.service());
  test::Targets targets;
  const auto run = [&](int more) {
    programs.Run(more);
    sleep(2 * kIntervalSeconds);
    const size_t held = programs.HeldFiles().size();
    targets.Check(held == 0,
                  absl::StrFormat("%d of their files are held after two intervals", held));
    return std::pair(test::Usage(watched.service().mlbpf().pid()).mib(), programs.Descriptors());
  };
  const auto [early_mib, early_descriptors] = run(count / 10);
  const auto [mib, descriptors] = run(count - count / 10);
  targets.Check(mib <= 1.1 * early_mib,
                absl::StrFormat("%.1f MiB after %d programs, and %.1f after %d", early_mib,
                                count / 10, mib, count));
  targets.Check(descriptors <= 1.1 * early_descriptors,
                absl::StrFormat("%d descriptors, and %d", early_descriptors, descriptors));

  test::Tenant tenant(watched.service(), "last");
  tenant.Do("l");
  const int64_t lost = test::LostBlocks(test::SiteIn(watched.Now(tenant.pid()), "lose_order"));
  targets.Check(lost == 10,
                absl::StrFormat("%d of a new program's 10 lost blocks are named", lost));
  return targets.status();
}
