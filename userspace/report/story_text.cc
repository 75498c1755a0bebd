#include "report/story_text.h"

#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <functional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/time/time.h"
#include "analysis/explanation.h"
#include "analysis/inventories.h"
#include "base/printable.h"
#include "base/units.h"
#include "model/block.h"
#include "model/inventory.h"
#include "model/site.h"
#include "model/snapshot.h"
#include "report/growth_text.h"
#include "report/inventory_text.h"
#include "report/stack_text.h"

namespace mlbpf {
namespace {

constexpr int64_t kLeastToldGrowth = 1 << 20;
constexpr size_t kLinesOfAKind = 3;

void AddLargest(std::vector<std::pair<int64_t, std::string>> candidates,
                std::vector<std::string>& lines) {
  std::ranges::stable_sort(candidates, std::greater(), [](const auto& line) { return line.first; });
  candidates.resize(std::min(candidates.size(), kLinesOfAKind));
  for (auto& [bytes, line] : candidates) lines.push_back(std::move(line));
}

struct GrowthStory {
  std::vector<std::string> lines;
  bool names_growing_site = false;
};

void AddLostAndHeld(const Process& process, GrowthStory& story) {
  const Inventory& inventory = *process.inventory;
  std::vector<std::pair<int64_t, std::string>> lost, held;
  for (const BlockGroup& group : inventory.groups) {
    if (group.uncertain || group.newly_lost.blocks <= 0) continue;
    lost.emplace_back(group.newly_lost.bytes,
                      absl::StrCat("lost  ", DescribeGroup(group, group.newly_lost, /*sign=*/true),
                                   DescribeSites(process, group.sites),
                                   group.suppressed_by.empty() ? "" : " (suppressed)"));
  }
  for (const Holder& holder : inventory.holders) {
    if (holder.grown_bytes < std::max(kLeastHolderGrowth, inventory.breakdown->grown_bytes / 20))
      continue;
    story.names_growing_site |= !holder.sites.empty();
    held.emplace_back(
        holder.grown_bytes,
        absl::StrCat("held  ", FormatSizeChange(holder.grown_bytes), " by ", Printable(holder.root),
                     holder.element.empty() ? "" : ", mostly in " + Printable(holder.element),
                     DescribeSites(process, holder.sites)));
  }
  AddLargest(std::move(lost), story.lines);
  AddLargest(std::move(held), story.lines);
}

void AddTouched(const Process& process, GrowthStory& story) {
  std::vector<std::pair<int64_t, std::string>> touched;
  for (const Site& site : process.sites) {
    if (!IsPageSite(site) || site.live.bytes < kLeastToldGrowth) continue;
    touched.emplace_back(site.live.bytes,
                         absl::StrCat("new memory  about ", FormatSize(site.live.bytes),
                                      " first touched by ", Headline(*site.stack)));
  }
  story.names_growing_site |= !touched.empty();
  AddLargest(std::move(touched), story.lines);
}

GrowthStory TellStory(const Process& process) {
  GrowthStory story;
  const Breakdown sum = process.has_budgeted_walk()
                            ? process.inventory->breakdown.value_or(Breakdown())
                            : Breakdown();
  if (std::abs(sum.grown_bytes) < kLeastToldGrowth &&
      sum.lost_bytes + sum.untouched_bytes < kNotableLoss) {
    if (process.overhead.since_ns != 0 && (process.growth.growing() || process.out_of_memory))
      AddTouched(process, story);
    return story;
  }
  story.lines.push_back(absl::StrCat(
      sum.grown_bytes < 0 ? "SHRANK  " : "GREW  ", FormatSizeChange(sum.grown_bytes), " in ",
      FormatTimeSpan(absl::Seconds(sum.seconds)), ": ", FormatSize(sum.lost_bytes), " lost, ",
      FormatSize(sum.held_bytes), " held, ", FormatSize(sum.free_bytes), " free, ",
      FormatSize(sum.unexplained_bytes()), " unexplained", DescribeTimeLeft(process.growth, "; ")));
  AddLostAndHeld(process, story);
  if (sum.grown_bytes > 0 && 3 * sum.unexplained_bytes() > sum.grown_bytes)
    AddTouched(process, story);
  return story;
}

}  // namespace

std::string DescribeSites(const Process& process, const std::vector<GroupSite>& sites) {
  if (sites.empty() || sites[0].site == kHiddenSite) return "";
  return absl::StrCat(
      sites[0].evidence == Evidence::kLikely ? ", likely from " : ", from ",
      Headline(*process.site(sites[0].site).stack),
      sites.size() == 1 ? "" : " and " + FormatCount(std::ssize(sites) - 1, "more site"));
}

std::vector<std::string> StoryOf(const Process& process) { return TellStory(process).lines; }

bool StoryNamesGrowingSite(const Process& process) { return TellStory(process).names_growing_site; }

std::string RenderStory(const Process& process, std::string_view indent) {
  std::string text;
  for (const std::string& line : StoryOf(process)) {
    absl::StrAppend(&text, std::string(indent), absl::ascii_isupper(line[0]) ? "" : "  ", line,
                    "\n");
  }
  return text;
}

}  // namespace mlbpf
