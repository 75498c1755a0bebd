#include "report/inventory_text.h"

#include <algorithm>
#include <cstdint>
#include <functional>
#include <span>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "analysis/inventories.h"
#include "base/printable.h"
#include "base/short_names.h"
#include "base/units.h"
#include "model/site.h"
#include "report/stack_text.h"

namespace mlbpf {
namespace {

constexpr size_t kOwnedGroupsShown = 5;
constexpr int64_t kLeastHeld = 1 << 20;

std::string SignedCount(int64_t count, bool sign) {
  return (sign && count > 0 ? "+" : "") + FormatCount(count);
}

Amount AmountOf(const BlockGroup& group, Verdict verdict) {
  return group.verdicts.value_or(Verdicts())[verdict];
}

// Under attach, the sites have told of the blocks that were traced.
Amount SeparateLoss(const BlockGroup& group) {
  const Amount separate = AmountOf(group, Verdict::kDefinitelyLost);
  const Amount untraced = UntracedLossIn(group);
  return separate.blocks < untraced.blocks ? separate : untraced;
}

std::vector<const BlockGroup*> Leaks(const Inventory& inventory, bool uncertain, SortOrder order) {
  std::vector<const BlockGroup*> leaks;
  for (const BlockGroup& group : inventory.groups) {
    if (group.uncertain == uncertain && SeparateLoss(group).blocks > 0) leaks.push_back(&group);
  }
  std::ranges::stable_sort(leaks, std::greater(), [&](const BlockGroup* group) {
    Amount sum = SeparateLoss(*group);
    for (const OwnedGroup& owned : group->owned) sum += owned.amount;
    return order == SortOrder::kSize ? sum.bytes : sum.blocks;
  });
  return leaks;
}

// Three such names may share a line.
std::string ShortType(const std::string& name, size_t most_bytes = 44) {
  return ShortName(Printable(name), most_bytes);
}

std::string RenderHolder(const Holder& holder, bool sign) {
  constexpr size_t kWidestPath = 140;
  std::vector<std::string> path;
  for (const std::string& step : holder.path) path.push_back(ShortType(step));
  return absl::StrCat("HELD  ", DescribeHolder(holder, sign), path.empty() ? "" : "\n  by way of ",
                      WithoutMiddle(absl::StrJoin(path, " -> "), kWidestPath), "\n");
}

class InventoryText {
 public:
  InventoryText(const Process& process, const ReportOptions& options, const std::string& see_all)
      : process_(process),
        inventory_(*process.inventory),
        options_(options),
        see_all_(see_all),
        is_inspected_(process.is_inspected()) {}

  std::string Build() && {
    AddLeaks(/*uncertain=*/false);
    if (const Amount lost = ScatteredLoss(inventory_); lost.blocks > 0) {
      absl::StrAppend(&text_, "\nLEAK  at least ", DescribeAmount(kMallocHeap, lost),
                      " of many sizes, nothing points to them\n",
                      "  They are among those that are perhaps lost, which are more than the "
                      "registers could hold.\n");
    }
    if (is_inspected_ || options_.all) AddLeaks(/*uncertain=*/true);
    AddHolders();
    if ((is_inspected_ && !WasWalkedByRun(process_)) || options_.all) AddLargestGroups();
    return std::move(text_);
  }

 private:
  void AddLeaks(bool uncertain) {
    const std::vector<const BlockGroup*> leaks = Leaks(inventory_, uncertain, options_.sort);
    // Any process has a few small blocks that only a register holds.
    size_t shown = 0;
    for (; shown < std::min(leaks.size(), options_.sites_shown()); ++shown) {
      int64_t bytes = SeparateLoss(*leaks[shown]).bytes;
      for (const OwnedGroup& owned : leaks[shown]->owned) bytes += owned.amount.bytes;
      if (!options_.all && (uncertain ? bytes < kLeastHeld : HasOnlyMinorLoss(inventory_))) break;
      AddLeak(*leaks[shown]);
    }
    if (shown == leaks.size()) return;
    Amount rest;
    for (const BlockGroup* group : std::span(leaks).subspan(shown)) rest += SeparateLoss(*group);
    absl::StrAppend(&text_, uncertain ? "\nPerhaps lost, but not proven: " : "\nAlso lost: ",
                    DescribeAmount(kMallocHeap, rest), " of ",
                    FormatCount(std::ssize(leaks) - static_cast<int64_t>(shown), "group"),
                    ". See them with: ", see_all_, "\n");
  }

  void AddLeak(const BlockGroup& group) {
    const Amount lost = SeparateLoss(group);
    const bool is_older = !is_inspected_ && !inventory_.by_budget;
    absl::StrAppend(&text_, "\n",
                    group.uncertain ? "PERHAPS LOST  "
                    : is_older      ? "OLDER LEAK  "
                                    : "LEAK  ",
                    DescribeGroup(group, lost), is_older ? " from before the attach" : "",
                    lost.blocks == 1 ? ", nothing points to it" : ", nothing points to them");
    if (group.uncertain) {
      text_ += inventory_.note.empty() ? " (uncertain: the threads' registers could hold so few)"
                                       : " (uncertain: see the note)";
    }
    text_ += "\n";
    if (inventory_.by_budget) AddSites(group.sites);
    std::vector<OwnedGroup> owned = group.owned;
    std::ranges::stable_sort(owned, std::greater(),
                             [](const OwnedGroup& one) { return one.amount.bytes; });
    const size_t shown = std::min(owned.size(), options_.all ? SIZE_MAX : kOwnedGroupsShown);
    Amount rest;
    for (size_t i = 0; i < owned.size(); ++i) {
      if (i >= shown) {
        rest += owned[i].amount;
      } else {
        absl::StrAppend(&text_, "  indirectly lost: ",
                        DescribeGroup(inventory_.groups[owned[i].group], owned[i].amount), "\n");
      }
    }
    if (rest.blocks != 0)
      absl::StrAppend(&text_, "  indirectly lost: ", DescribeAmount(kMallocHeap, rest),
                      " of other groups\n");
  }

  void AddSites(const std::vector<GroupSite>& shares) {
    for (const GroupSite& share : shares) {
      if (share.site == kHiddenSite) continue;
      const Site& site = process_.site(share.site);
      const char* label = IsPageSite(site)                      ? "  likely, by first touch   "
                          : share.evidence == Evidence::kLikely ? "  likely allocated at   "
                                                                : "  allocated at   ";
      text_ += RenderStack(*site.stack, label, options_);
    }
  }

  void AddHolders() {
    const int64_t least =
        std::max(is_inspected_ ? 0 : kLeastHeld, inventory_.memory.in_use_bytes / 20);
    for (size_t i = 0; i < std::min(inventory_.holders.size(), options_.sites_shown()); ++i) {
      const Holder& holder = inventory_.holders[i];
      if (!options_.all && !options_.top && holder.retained.bytes < least) break;
      absl::StrAppend(&text_, i == 0 ? "\n" : "", RenderHolder(holder, /*sign=*/false));
      AddSites(holder.sites);
    }
  }

  void AddLargestGroups() {
    std::vector<const BlockGroup*> groups;
    Amount possible;
    for (const BlockGroup& group : inventory_.groups) {
      groups.push_back(&group);
      if (group.suppressed_by.empty()) possible += AmountOf(group, Verdict::kPossiblyLost);
    }
    if (options_.sort == SortOrder::kCount) {
      std::ranges::stable_sort(groups, std::greater(),
                               [](const BlockGroup* group) { return group->live.blocks; });
    }
    const size_t shown = std::min(groups.size(), options_.sites_shown());
    if (shown != 0) text_ += "\nThe largest groups of blocks:\n";
    for (const BlockGroup* group : std::span(groups).first(shown))
      absl::StrAppend(&text_, "  ", DescribeGroup(*group, group->live), "\n");
    if (shown != 0 && shown < groups.size()) {
      absl::StrAppend(&text_, "  and ",
                      FormatCount(std::ssize(groups) - static_cast<int64_t>(shown), "more group"),
                      ". See them with: ", see_all_, "\n");
    }
    if (possible.blocks == 0) return;
    absl::StrAppend(&text_, "\nOnly pointers into their middle lead to ",
                    DescribeAmount(kMallocHeap, possible), ", which are counted as in use.\n");
  }

  const Process& process_;
  const Inventory& inventory_;
  const ReportOptions& options_;
  const std::string& see_all_;
  const bool is_inspected_;
  std::string text_;
};

}  // namespace

std::string DescribeHolder(const Holder& holder, bool sign) {
  std::string text = absl::StrCat(
      sign ? FormatSizeChange(holder.retained.bytes) : FormatSize(holder.retained.bytes), " by ",
      ShortType(holder.root));
  if (!holder.shared_with.empty())
    absl::StrAppend(&text, " together with ", ShortType(holder.shared_with));
  const std::string elements =
      absl::StrCat(SignedCount(holder.elements, sign), " ", ShortType(holder.element));
  if (!holder.container.empty()) {
    absl::StrAppend(&text, holder.container == "array" ? ", an " : ", a ",
                    Printable(holder.container), " of ", elements);
  } else if (holder.elements != 0) {
    absl::StrAppend(&text, holder.elements == holder.retained.blocks ? ", in " : ", mostly in ",
                    elements);
  }
  return text;
}

std::string DescribeGroup(const BlockGroup& group, Amount amount, bool sign) {
  return absl::StrCat(sign ? FormatSizeChange(amount.bytes) : FormatSize(amount.bytes), " in ",
                      SignedCount(amount.blocks, sign), " ",
                      ShortType(GroupName(group, std::abs(amount.blocks),
                                          /*with_size=*/std::abs(amount.blocks) != 1),
                                /*most_bytes=*/72));
}

std::vector<const BlockGroup*> LeakingGroups(const Inventory& inventory) {
  return HasOnlyMinorLoss(inventory) ? std::vector<const BlockGroup*>()
                                     : Leaks(inventory, /*uncertain=*/false, SortOrder::kSize);
}

std::string RenderInspectedVerdict(const Process& process, const Outcome& outcome) {
  const Inventory& inventory = *process.inventory;
  const int64_t problems = std::ssize(Leaks(inventory, /*uncertain=*/false, SortOrder::kSize)) +
                           (ScatteredLoss(inventory).blocks > 0);
  std::string verdict = problems > 0           ? FormatCount(problems, "problem")
                        : outcome.has_doubts() ? "no proven leak"
                                               : "no leaks";
  const std::string missed = outcome.check == Completeness::kFailed
                                 ? "not all of it could be inspected"
                                 : Printable(outcome.unjudged);
  if (!inventory.scanned) {
    verdict = "not inspected";
  } else if (process.scan_failed && problems == 0) {
    verdict = "losses that cannot be judged";
  } else if (!missed.empty() || !inventory.note.empty()) {
    verdict = (problems > 0 ? verdict + "; " : "nothing found among the blocks seen, but ") +
              (missed.empty() ? "see the note" : missed);
  }
  return absl::StrCat(ProcessTitle(process), ": ", FormatSize(process.os.rss_bytes), " resident, ",
                      verdict, "\n");
}

MemoryParts SplitMemory(const Inventory& inventory) {
  const MemoryUse& memory = inventory.memory;
  int64_t lost = ScatteredLoss(inventory).bytes;
  for (const BlockGroup& group : inventory.groups)
    lost += group.uncertain ? 0 : LostIn(group).bytes;
  lost = std::min(lost, memory.in_use_bytes);
  return {{"in use", memory.in_use_bytes - lost},
          {"lost", lost},
          {"free in the allocator", memory.free_bytes},
          {"stacks", memory.stack_bytes},
          {"other", memory.other_bytes}};
}

std::string RenderMemoryUse(const Inventory& inventory) {
  std::string note =
      inventory.note.empty() ? "" : "  Note on the walk: " + Printable(inventory.note) + "\n";
  if (!inventory.scanned) return note;
  const MemoryUse& memory = inventory.memory;
  if (const int64_t absent = LiveIn(inventory).bytes - memory.in_use_bytes;
      absent > std::max(kLeastHeld, memory.in_use_bytes / 8)) {
    note.insert(0, "  Its blocks have " + FormatSize(absent) +
                       " more that is not resident. The sizes below include that.\n");
  }
  std::vector<std::string> parts;
  for (const auto& [name, bytes] : SplitMemory(inventory))
    parts.push_back(FormatSize(bytes) + " " + name);
  return absl::StrCat("  ", absl::StrJoin(parts, "    "), "\n", note);
}

std::string RenderInventory(const Process& process, const ReportOptions& options,
                            const std::string& see_all) {
  return InventoryText(process, options, see_all).Build();
}

std::string RenderInventoryChange(const Inventory& change, const ReportOptions& options) {
  if (!change.scanned || (change.by_budget && change.breakdown.value_or(Breakdown()).seconds == 0))
    return "";
  std::string text =
      absl::StrCat("  in use ", FormatSizeChange(change.memory.in_use_bytes),
                   ", free in the allocator ", FormatSizeChange(change.memory.free_bytes), "\n");
  // Beside the sites, only a large change is news.
  const int64_t least = change.beside_probes && !options.all ? kLeastHeld : 1;
  const auto add = [&](std::vector<std::pair<int64_t, std::string>> lines) {
    std::erase_if(lines, [&](const auto& line) { return std::abs(line.first) < least; });
    std::ranges::stable_sort(lines, std::greater(),
                             [](const auto& line) { return std::abs(line.first); });
    lines.resize(std::min(lines.size(), options.sites_shown()));
    for (const auto& line : lines)
      absl::StrAppend(&text, &line == lines.data() ? "\n" : "", line.second);
  };
  std::vector<std::pair<int64_t, std::string>> leaks, groups, holders;
  for (const BlockGroup& group : change.groups) {
    if (const Amount lost = UntracedLossIn(group); lost.blocks > 0 && !group.uncertain) {
      leaks.emplace_back(lost.bytes,
                         (change.beside_probes && !change.by_budget ? "OLDER LEAK  " : "LEAKED  ") +
                             DescribeGroup(group, lost, /*sign=*/true) + "\n");
      if (lost == group.live) continue;
    }
    groups.emplace_back(group.live.bytes, (group.live.bytes > 0 ? "GREW  " : "SHRANK  ") +
                                              DescribeGroup(group, group.live, /*sign=*/true) +
                                              "\n");
  }
  for (const Holder& holder : change.holders)
    holders.emplace_back(holder.retained.bytes, RenderHolder(holder, /*sign=*/true));
  add(std::move(leaks));
  add(std::move(holders));
  add(std::move(groups));
  return text;
}

}  // namespace mlbpf
