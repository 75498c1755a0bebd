// A file of suppressions, applied to a leak.
#include "analysis/suppressions.h"
#include "tests/fuzz/fuzz.h"
#include "tests/support/snapshots.h"

namespace mlbpf {

void Fuzz(const std::string& input) {
  Suppressions rules;
  const bool loaded = rules.Parse(input, "rules").ok();
  Process process = test::ProcessOf({test::JudgedSite(
      test::StackOf({{"billing::close_month()"}, {"main"}}), {1, 16}, Verdict::kDefinitelyLost)});
  rules.Apply(process);
  Require(loaded || process.suppressions.empty(), "a bad file adds no rule");
  Require(process.sites.size() == 1, "no site is lost");
}

}  // namespace mlbpf
