#include "outputs/leak_flags.h"

#include <unistd.h>

#include "absl/strings/str_cat.h"
#include "app/target_flags.h"
#include "base/clock.h"
#include "base/fd.h"
#include "report/suppression_rules.h"

namespace mlbpf {
namespace {

class ProgressLine {
 public:
  explicit ProgressLine(int fd) : fd_(fd) {}

  void operator()(uint64_t done, uint64_t total) {
    constexpr uint64_t kPeriodNs = 100'000'000;
    const uint64_t now = MonotonicNanos();
    if (done == total) {
      if (std::exchange(shown_, false)) Show("");
      due_ns_ = 0;
    } else if (due_ns_ == 0) {
      due_ns_ = now + kPeriodNs;
    } else if (now >= due_ns_) {
      Show(absl::StrCat("mlbpf: scanning ", FormatSize(total), ": ", done * 100 / total, "%"));
      shown_ = true;
      due_ns_ = now + kPeriodNs;
    }
  }

 private:
  void Show(const std::string& line) const { WriteAll(fd_, "\r" + line + "\x1b[K").IgnoreError(); }

  int fd_;
  uint64_t due_ns_ = 0;  // 0 between passes.
  bool shown_ = false;
};

}  // namespace

std::string SkippedRules(int count) {
  return "skipped " + FormatCount(count, "rule") + " for checks that mlbpf does not make";
}

void AddSuppressionsFlag(Flags& flags, CollectorOptions* collector) {
  flags.Repeated(
      "--suppressions", "FILE",
      "Suppress what its rules match, in valgrind's or LeakSanitizer's format; may be repeated",
      [collector](const std::string& path) -> absl::Status {
        Suppressions& rules = collector->suppressions;
        const int skipped = rules.skipped();
        RETURN_IF_ERROR(rules.Load(path));
        if (rules.skipped() != skipped)
          PrintNote(path + ": " + SkippedRules(rules.skipped() - skipped));
        return absl::OkStatus();
      });
}

void AddLeakFlags(Flags& flags, CollectorOptions* collector, bool* generate_suppressions) {
  flags.Switch("--why", "Show a chain of pointers from a root to each reachable site",
               &collector->explain);
  AddReadSwapFlag(flags, collector);
  AddSuppressionsFlag(flags, collector);
  flags.Switch("--gen-suppressions", "After the report, print rules that would suppress its leaks",
               generate_suppressions);
}

std::string SuggestSuppressions(const Snapshot& snapshot) {
  const std::string rules = RenderSuppressions(snapshot);
  return rules.empty() ? ""
                       : "\n# To suppress these leaks, save this for --suppressions:\n" + rules;
}

std::function<void(uint64_t, uint64_t)> ShowScanProgress(int fd) {
  if (!isatty(fd)) return nullptr;
  return ProgressLine(fd);
}

}  // namespace mlbpf
