#include "analysis/urgency.h"

#include <algorithm>
#include <cstdint>

#include "analysis/outcome.h"
#include "model/block.h"
#include "model/growth.h"
#include "model/snapshot.h"

namespace mlbpf {

bool LossMatters(const Snapshot& snapshot, const Process& process) {
  // Compilers and other short programs leave their memory to the kernel.
  constexpr uint64_t kLeastAgeNs = 60'000'000'000;
  const Amount lost = OutcomeOf(process).lost;
  if (process.chosen_by == ChosenBy::kUser) return lost.blocks > 0;
  return !process.ended && lost.bytes >= kLargeLoss &&
         snapshot.monotonic_ns >= process.start_ns + kLeastAgeNs;
}

bool GrowthMatters(const Growth& growth) {
  constexpr double kMinute = 60;
  constexpr double kHour = 60 * kMinute;
  constexpr double kYear = 365 * 24 * kHour;
  constexpr double kLeastBytes = 8 << 20;
  constexpr double kLeastCount = 100;
  if (!growth.growing()) return false;
  const double observed = growth.observed_seconds;
  // Descriptors, threads and mappings run out long before the memory does.
  const auto counts_many = [&](const GrowthPart& part) {
    return part.count_per_second * observed >= kLeastCount;
  };
  if (observed >= 10 * kMinute && std::ranges::any_of(growth.parts, counts_many)) return true;
  const double left = growth.seconds_left.value_or(kYear);
  if (growth.bytes_per_second * observed < kLeastBytes || left >= kYear) return false;
  // The sooner the memory would run out, the less time there is to wait for a warm-up's end.
  return observed >= kHour || (observed >= 5 * kMinute && left < 10 * observed) ||
         left < std::min(observed, kMinute);
}

}  // namespace mlbpf
