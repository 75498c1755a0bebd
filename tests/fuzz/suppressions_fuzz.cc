// A file of suppressions in either format, applied to a leak and a bad free.
#include "analysis/suppressions.h"
#include "tests/fuzz/fuzz.h"
#include "tests/support/snapshots.h"

namespace mlbpf {

void Fuzz(const std::string& input) {
  Suppressions rules;
  const bool loaded = rules.Parse(input, "rules").ok();
  Site site = test::JudgedSite(test::StackOf({{"billing::close_month()"}, {"main"}}), {1, 16},
                               Verdict::kDefinitelyLost);
  site.live += (*site.verdicts)[Verdict::kPossiblyLost] = {2, 64};
  Process process = test::ProcessOf({site});
  process.errors.push_back({.heap = kMallocHeap, .stack = site.stack});
  rules.Apply(process);
  Require(loaded || (process.suppressions.empty() && rules.skipped() == 0),
          "a bad file adds no rule");
  Amount lost;
  for (const Site& part : process.sites) lost += Losses(part);
  Require(lost == site.live, "no block is lost");
}

}  // namespace mlbpf
