#include "collector/coverage.h"

#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "allocators/allocator.h"
#include "model/runtime.h"

namespace mlbpf {
namespace {

std::string WhyNoAllocator(const ProbeOptions& options) {
  if (!options.object.empty()) return "no allocator found in " + options.object;
  if (!options.symbols_prefix.empty()) {
    return "no allocator found with the prefix " + options.symbols_prefix;
  }
  return "no allocator found: none of its files names a malloc and a free";
}

}  // namespace

absl::Status CheckTraced(const ProbedProcess& probed, const ProbeOptions& options) {
  const TraceCoverage& coverage = probed.coverage();
  RETURN_IF_ERROR(coverage.refusal);
  if (!coverage.failures.empty()) {
    return WithHint(absl::FailedPreconditionError(absl::StrJoin(coverage.failures, "; ")),
                    "See what this kernel lacks with: mlbpf doctor");
  }
  if (!coverage.allocators.empty()) return absl::OkStatus();
  if (!coverage.waiting.empty()) return absl::UnavailableError(coverage.waiting);
  if (probed.runtime() == kGo && options.faults == Faults::kAll) return absl::OkStatus();
  return WithHint(
      absl::NotFoundError(WhyNoAllocator(options)),
      probed.runtime() == kGo
          ? "Go has an allocator of its own. See which code takes fresh memory with --heap pages"
          : "Stripped static programs cannot be traced. Otherwise name the "
            "allocator with --obj or --symbols-prefix");
}

void SetCoverage(const ProbedProcess& probed, const CollectorOptions& options, Process& process) {
  const TraceCoverage& coverage = probed.coverage();
  process.allocators = coverage.allocators;
  process.coverage = coverage.allocators.empty() ? Coverage::kCounters
                     : coverage.every_block      ? Coverage::kExact
                                                 : Coverage::kSinceAttach;
  std::vector<std::string> reasons = coverage.limits;
  // A scan may have met a limit of its own.
  if (!process.coverage_reason.empty()) reasons.push_back(process.coverage_reason);
  if (!coverage.waiting.empty() && !coverage.allocators.empty())
    reasons.push_back(coverage.waiting);
  for (const std::string& allocator : coverage.allocators) {
    if (options.probes.checks_overflows && !AllocatorNamed(allocator).glibc_chunks) {
      reasons.push_back("overflows are not checked in " + allocator +
                        ", whose layout is not known");
    }
  }
  if (const absl::Status traced = CheckTraced(probed, options.probes); !traced.ok()) {
    reasons.insert(reasons.begin(), std::string(traced.message()));
    // A service has the time to wait until the probes may go on.
    process.trace_failed = !(options.is_service && absl::IsUnavailable(traced));
  }
  process.coverage_reason = absl::StrJoin(reasons, "; ");
}

std::string DescribeGlibSlices(const ProcessDir& thread) {
  const std::string variables = thread.Read("environ").value_or("");
  for (const absl::string_view variable : absl::StrSplit(variables, '\0')) {
    if (absl::StartsWith(variable, "G_SLICE=") && absl::StrContains(variable, "always-malloc"))
      return "";
  }
  return "GLib's slices hide the loss of its structures (G_SLICE=always-malloc turns them off)";
}

}  // namespace mlbpf
