#include "report/view_story.h"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <span>

#include "analysis/inventories.h"
#include "analysis/outcome.h"
#include "analysis/summary.h"
#include "base/printable.h"
#include "base/units.h"
#include "model/enum_names.h"
#include "report/growth_text.h"
#include "report/inventory_text.h"
#include "report/layout_text.h"
#include "report/memory_error_text.h"
#include "report/site_lists.h"
#include "report/stack_text.h"
#include "report/story_text.h"

namespace mlbpf {
namespace {

using StoryJson = nlohmann::ordered_json;

constexpr size_t kFindingsInAStory = 5;
constexpr size_t kTypesInAStory = 8;
constexpr size_t kHoldersInAStory = 30;
constexpr size_t kPinningSitesInAStory = 10;

template <typename T>
std::span<const T> FirstFew(const std::vector<T>& items, size_t most) {
  return std::span(items).first(std::min(items.size(), most));
}

LabelledStacks StacksOfShares(const Process& process, const std::vector<GroupSite>& shares) {
  LabelledStacks stacks;
  for (const GroupSite& share : shares) {
    if (share.site == kHiddenSite) continue;
    stacks.emplace_back(share.evidence == Evidence::kLikely ? "likely allocated" : "allocated",
                        process.site(share.site).stack);
  }
  return stacks;
}

void AddLeakFindings(const Process& process, size_t most, std::vector<ViewedFinding>& findings) {
  std::vector<RankedSite> leaks;
  for (uint32_t i = 0; i < process.sites.size(); ++i) {
    const Amount lost = LostAt(process.sites[i]);
    if (lost.blocks > 0 && !StandsForGroup(process, process.sites[i]))
      leaks.push_back({SiteId{i}, lost});
  }
  Rank(leaks, SortOrder::kSize);
  leaks = SumByKey(leaks, SortOrder::kSize, [&](SiteId site) { return CauseOf(process, site); });
  for (const RankedSite& leak : FirstFew(leaks, most)) {
    const Site& site = process.site(leak.site);
    findings.push_back({kLeakFinding,
                        DescribeAmount(site, leak.amount) + " at " + Headline(*site.stack),
                        site.uncertain,
                        {{"allocated", site.stack}}});
  }
  if (!process.has_budgeted_walk() && !process.is_inspected()) return;
  const std::vector<const BlockGroup*> groups = LeakingGroups(*process.inventory);
  for (const BlockGroup* group : FirstFew(groups, most)) {
    findings.push_back(
        {kLeakFinding, DescribeGroup(*group, LostIn(*group)) + DescribeSites(process, group->sites),
         false, StacksOfShares(process, group->sites)});
  }
}

// Without a walk, only the traced blocks are known.
MemoryParts MemoryOf(const Process& process) {
  if (process.inventory && process.inventory->scanned) return SplitMemory(*process.inventory);
  if (process.coverage >= Coverage::kSampled) return {};
  const int64_t live = process.held().bytes;
  const Outcome outcome = OutcomeOf(process);
  MemoryParts parts = {{"in use", live - outcome.lost.bytes}};
  if (process.scanned) parts.emplace_back("lost", outcome.lost.bytes);
  if (process.os.rss_bytes > live) parts.emplace_back("other", process.os.rss_bytes - live);
  return parts;
}

}  // namespace

std::vector<ViewedFinding> FindingsOf(const Process& process, size_t most_of_a_kind) {
  std::vector<ViewedFinding> findings;
  if (process.out_of_memory) findings.push_back({kOutOfMemoryFinding, "killed by the kernel"});
  for (size_t i = 0; i < std::min(process.errors.size(), most_of_a_kind); ++i) {
    const MemoryError& error = process.errors[process.errors.size() - 1 - i];
    if (error.count <= 0) continue;
    findings.push_back({NameOf(error.kind),
                        FormatCount(error.count, "time") + " at " + Headline(error.lead()),
                        error.uncertain, StacksOf(error)});
  }
  AddLeakFindings(process, most_of_a_kind, findings);
  if (process.growth.growing())
    findings.push_back({"growing", Printable(SummarizeGrowth(process.growth))});
  return findings;
}

std::string StoryView(const Process& process, ViewStacks& stacks) {
  StoryJson story = {{"memory", MemoryOf(process)}};
  for (const char* list : {"findings", "types", "holders", "pinned"})
    story[list] = StoryJson::array();
  const auto add = [&](const char* list, StoryJson item, const LabelledStacks& labelled) {
    item["stacks"] = StoryJson::array();
    for (const auto& [label, stack] : labelled)
      item["stacks"].push_back(StoryJson::array({label, stacks.Add(stack)}));
    story[list].push_back(std::move(item));
  };
  for (const ViewedFinding& one : FindingsOf(process, kFindingsInAStory))
    add("findings", {{"kind", one.kind}, {"text", one.text}, {"uncertain", one.uncertain}},
        one.stacks);
  if (process.inventory) {
    for (const BlockGroup& group : FirstFew(process.inventory->groups, kTypesInAStory)) {
      const int64_t lost = group.uncertain ? 0 : LostIn(group).bytes;
      const std::string remark = lost > 0 ? ", " + FormatSize(lost) + " lost" : "";
      add("types", {{"text", DescribeGroup(group, group.live) + remark}},
          StacksOfShares(process, group.sites));
    }
    for (const Holder& holder : FirstFew(process.inventory->holders, kHoldersInAStory)) {
      add("holders",
          {{"text", DescribeHolder(holder)},
           {"name", Printable(holder.root)},
           {"bytes", holder.retained.bytes}},
          StacksOfShares(process, holder.sites));
    }
  }
  for (const HeapLayout& layout : process.layouts) {
    for (const PinnedPages& pinned : FirstFew(layout.pinned, kPinningSitesInAStory)) {
      add("pinned", {{"text", DescribePinned(process, pinned) + HeapSuffix(layout.heap)}},
          {{"allocated", process.site(pinned.site).stack}});
    }
  }
  return story.dump();
}

}  // namespace mlbpf
