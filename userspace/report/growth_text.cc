#include "report/growth_text.h"

#include <cmath>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "base/printable.h"
#include "base/units.h"
#include "model/runtime.h"
#include "report/stack_text.h"

namespace mlbpf {
namespace {

using absl::StrAppend;
using absl::StrCat;

struct PlaceWords {
  const char* name;
  const char* meaning;
  const char* counted = "";  // What its count_per_second counts.
};

// By GrowthPlace.
constexpr PlaceWords kPlaces[] = {
    {"lost blocks", "a leak: nothing points to them"},
    {"reachable blocks", "a cache or a list that is never trimmed"},
    {"live blocks", "a leak or a cache: no scan has told which"},
    {"memory held by the allocator", "fragmentation: freed, but not given back"},
    {"mappings", "--heap mmap shows who maps them", "mapping"},
    {"shared memory", "tmpfs files, memfds or shared mappings"},
    {"threads", "their stacks stay until they end and are joined", "thread"},
    {"descriptors", "--heap fd shows who opens them", "descriptor"},
    {"kernel slab", "the kernel's own objects"},
    {"anonymous memory", "mappings, the allocator, or first use of older blocks"},
    {"heap", "more is opened than closed", "unit"},
    {"the managed heap", "its runtime keeps it"},
};
static_assert(std::size(kPlaces) == std::size(kGrowthPlaceNames));

PlaceWords WordsFor(const GrowthPart& part) {
  const ManagedHeap* heap =
      part.place == GrowthPlace::kManagedHeap ? ManagedHeapOf(part.name) : nullptr;
  return heap != nullptr ? PlaceWords{heap->name, heap->next_step}
                         : kPlaces[static_cast<int>(part.place)];
}

// The shortest unit of time in which the rate comes to `least`.
std::pair<int64_t, const char*> Scale(double per_second, double least) {
  for (const auto& [seconds, unit] : {std::pair{1, "/s"}, {60, "/min"}, {3600, "/h"}}) {
    if (per_second * seconds >= least) return {std::llround(per_second * seconds), unit};
  }
  return {std::llround(per_second * 86400), "/day"};
}

std::string FormatCountRate(double per_second, const char* noun) {
  const auto [count, unit] = Scale(per_second, 5);
  return StrCat("+", FormatCount(count, noun), unit);
}

std::string PlaceName(const GrowthPart& part) {
  return StrCat(WordsFor(part).name, part.name.empty() || part.place == GrowthPlace::kManagedHeap
                                         ? ""
                                         : " " + Printable(part.name));
}

std::string PartRate(const GrowthPart& part) {
  if (part.count_per_second <= 0) return FormatByteRate(part.bytes_per_second);
  const std::string count = FormatCountRate(part.count_per_second, WordsFor(part).counted);
  if (part.bytes_per_second <= 0) return count;
  return StrCat(FormatByteRate(part.bytes_per_second), ", ", count);
}

std::string WholeRate(const Growth& growth) {
  return growth.bytes_per_second > 0 || growth.parts.empty()
             ? FormatByteRate(growth.bytes_per_second)
             : PartRate(growth.parts.front());
}

}  // namespace

std::string FormatByteRate(double bytes_per_second) {
  const auto [bytes, unit] = Scale(bytes_per_second, 10);
  return StrCat("+", FormatSize(bytes), unit);
}

std::string FormatSiteRate(const Site& site) {
  if (CountsBytes(site)) {
    return FormatByteRate(site.growth_per_second);
  }
  return FormatCountRate(site.growth_per_second, site.heap == kFdHeap ? "descriptor" : "unit");
}

std::string GrowthSuffix(const Site& site) {
  if (!site.growing) return "";
  return StrCat(", growing ", site.estimated ? "about " : "", FormatSiteRate(site));
}

std::string SummarizeGrowth(const Growth& growth) {
  // By Trend.
  constexpr const char* kTrends[] = {"", "memory steady", "memory grew, then levelled off",
                                     "memory rises and falls back"};
  if (!growth.growing()) return kTrends[static_cast<int>(growth.trend)];
  return StrCat("growing ", WholeRate(growth),
                growth.parts.empty() ? "" : " in " + PlaceName(growth.parts.front()));
}

std::string DescribeTimeLeft(const Growth& growth, const char* lead) {
  if (!growth.seconds_left) return "";
  const absl::Duration left = absl::Seconds(*growth.seconds_left);
  return StrCat(lead, growth.limit == Limit::kCgroup ? "its cgroup" : "the machine", " is full in ",
                left > absl::Hours(24 * 365) ? "over a year" : FormatTimeSpan(left));
}

std::string RenderGrowth(const Growth& growth) {
  if (!growth.growing()) return "";
  std::string text = StrCat("GROWING  ", WholeRate(growth), " over the last ",
                            FormatTimeSpan(absl::Seconds(growth.observed_seconds)));
  StrAppend(&text, DescribeTimeLeft(growth, ", "), "\n");
  size_t name_width = 0;
  size_t rate_width = 0;
  for (const GrowthPart& part : growth.parts) {
    name_width = std::max(name_width, PlaceName(part).size());
    rate_width = std::max(rate_width, PartRate(part).size());
  }
  for (const GrowthPart& part : growth.parts) {
    absl::StrAppendFormat(&text, "  %-*s   %-*s   %s\n", name_width, PlaceName(part), rate_width,
                          PartRate(part), WordsFor(part).meaning);
  }
  return text;
}

std::string RenderRuntimeGrowth(const Process& process) {
  constexpr int64_t kLeastGain = 4 << 20;
  const ManagedHeap* heap = ManagedHeapOf(process.runtime);
  if (heap != nullptr && process.growth.trend == Trend::kUnknown &&
      process.coverage != Coverage::kExact && process.placed_gain_bytes >= kLeastGain) {
    return StrCat("\nGREW  ", FormatSizeChange(process.placed_gain_bytes), " in ", heap->name,
                  " since the attach; ", heap->next_step,
                  "\n  Its collector may yet take that back. To tell growth from a sawtooth, add: "
                  "--interval 10s\n");
  }
  const auto may_be_managed = [](const GrowthPart& part) {
    return part.place == GrowthPlace::kManagedHeap || part.place == GrowthPlace::kAnonymous ||
           part.place == GrowthPlace::kMappings;
  };
  if (heap == nullptr || process.growth.bytes_per_second <= 0 ||
      std::ranges::any_of(process.growth.parts, may_be_managed))
    return "";
  return StrCat("  That is native memory, and not ", heap->name,
                process.runtime == kPython ? " of objects up to 512 bytes" : "", ".\n");
}

std::string SuggestKernelHeap(const Machine& machine) {
  if (std::ranges::count(machine.growth.parts, GrowthPlace::kKernelSlab, &GrowthPart::place) == 0)
    return "";
  return "  See who takes it with: mlbpf run --heap kernel --interval 1m -- sleep 1h\n";
}

std::string RenderMachineGrowth(const Machine& machine) {
  if (!machine.growth.growing()) return "";
  return "\nThe whole machine, which counts other processes too:\n" + RenderGrowth(machine.growth) +
         SuggestKernelHeap(machine);
}

}  // namespace mlbpf
