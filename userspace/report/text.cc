#include "report/text.h"

#include <set>
#include <span>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "absl/time/time.h"
#include "analysis/block_filter.h"
#include "base/printable.h"
#include "base/units.h"
#include "model/enum_names.h"
#include "report/block_text.h"
#include "report/cache_text.h"
#include "report/growth_text.h"
#include "report/inventory_text.h"
#include "report/layout_text.h"
#include "report/leak_text.h"
#include "report/memory_error_text.h"
#include "report/merged_findings.h"
#include "report/missing_names.h"
#include "report/quiet_processes.h"
#include "report/site_lists.h"
#include "report/stack_text.h"
#include "report/story_text.h"
#include "report/verdict_text.h"

namespace mlbpf {
namespace {

using absl::StrAppend;
using absl::StrCat;

constexpr size_t kDescriptorsShown = 8;
constexpr size_t kLinksShown = 12;
constexpr size_t kSuspectsShown = 5;
constexpr size_t kUnscannedShown = 10;

std::string HowToSeeAll(const ReportOptions& options) {
  if (options.source.empty()) return "--all";
  return StrCat("mlbpf report ", ShellWord(options.source), options.source_flags, " --all");
}

class ProcessText {
 public:
  ProcessText(const Snapshot& snapshot, const Process& process, const ReportOptions& options)
      : snapshot_(snapshot),
        process_(process),
        options_(options),
        outcome_(OutcomeOf(process)),
        lists_(process, options.sort),
        blocks_(BlocksBySite(process, options.show_allocs)) {}

  const Outcome& outcome() const { return outcome_; }

  // Whether it has more to tell than its verdict and the unfreed blocks of malloc.
  bool remarkable() const {
    const auto is_suppressed = [](const SuppressionUse& use) { return use.amount.blocks > 0; };
    return outcome_.needs_attention() || !lists_.possible.empty() || HasDetails() ||
           std::ranges::any_of(process_.suppressions, is_suppressed);
  }

  // Whether the summary of a suite can tell all that its own paragraph would.
  bool mergeable() const {
    return process_.ended && !HasDetails() && !outcome_.has_doubts() && !outcome_.out_of_memory &&
           !outcome_.growing && outcome_.older_lost.blocks == 0 &&
           outcome_.check == Completeness::kComplete &&
           !(options_.possible && !lists_.possible.empty());
  }

  std::string Build() {
    text_ = process_.is_inspected() ? RenderInspectedVerdict(process_, outcome_)
                                    : RenderVerdict(process_, outcome_, lists_);
    if (process_.has_budgeted_walk()) {
      const absl::Duration age =
          snapshot_.time - absl::FromUnixNanos(process_.inventory->unix_time_ns);
      StrAppend(&text_, "  Its heap was walked ",
                FormatTimeSpan(std::max(age, absl::ZeroDuration())), " before this snapshot:\n");
    }
    if (process_.inventory) text_ += RenderMemoryUse(*process_.inventory);
    if (process_.out_of_memory) AddOutOfMemory();
    if (process_.growth.growing()) text_ += "\n" + RenderGrowth(process_.growth);
    text_ += RenderRuntimeGrowth(process_);
    if (const std::string story = RenderStory(process_); !story.empty()) text_ += "\n" + story;
    AddList(lists_.leaks, "leaked", [&](const RankedSite& share) { AddLeak(share.site); });
    AddSites(lists_.indirect, "LEAK", "indirectly lost", ", only lost blocks point to them");
    for (const MemoryError& finding : process_.errors)
      text_ += "\n" + FindingText(process_, finding, options_);
    if (ListsPossible())
      AddSites(lists_.possible, "POSSIBLE LEAK", "possibly lost",
               ", no pointer leads to their start");
    AddUnfreed();
    if (process_.inventory) text_ += RenderInventory(process_, options_, HowToSeeAll(options_));
    AddTouched();
    AddProfiled();
    text_ += RenderLayouts(process_, options_);
    AddQuietLists();
    if (process_.is_inspected() && !process_.ended && outcome_.has_findings()) {
      StrAppend(&text_, "\nFind the lines that allocate what it loses with: mlbpf attach ",
                process_.key.pid, " --duration 1m\n");
    }
    return std::move(text_);
  }

 private:
  bool HasDetails() const {
    const auto notable = [this](const Site& site) {
      // A budget records the faults of whatever grows.
      if (IsPageSite(site) || IsProfileSite(site)) return process_.overhead.since_ns == 0;
      return site.growing || site.why || (site.live.blocks > 0 && site.heap != kMallocHeap);
    };
    return (process_.is_inspected() && !WasWalkedByRun(process_)) || !StoryOf(process_).empty() ||
           (process_.scanned && !process_.scan_note.empty()) ||
           std::ranges::any_of(process_.sites, notable) ||
           !RenderLayouts(process_, options_).empty();
  }

  bool ListsPossible() const {
    const auto grows = [this](const RankedSite& share) {
      return process_.site(share.site).growing;
    };
    return options_.all || options_.show_allocs || options_.possible ||
           std::ranges::any_of(lists_.possible, grows);
  }

  // Reachable blocks fill a machine as well as lost ones do, so verdicts play no part here.
  void AddOutOfMemory() {
    text_ += "\nOUT OF MEMORY  the kernel killed it for lack of memory";
    const int64_t peak = process_.os.peak_rss_bytes;
    StrAppend(&text_, peak > 0 ? ", after it reached " + FormatSize(peak) + " resident" : "", "\n");
    std::vector<RankedSite> sites = RankedSites(process_, SortOrder::kSize);
    std::erase_if(sites, [&](const RankedSite& share) {
      return share.amount.blocks <= 0 || !CountsBytes(process_.site(share.site));
    });
    Rank(sites, SortOrder::kSize);
    AddSuspects("  Its largest sites:\n", sites);
    std::erase_if(sites,
                  [&](const RankedSite& share) { return !process_.site(share.site).growing; });
    std::ranges::stable_sort(sites, std::greater(), [&](const RankedSite& share) {
      return process_.site(share.site).growth_per_second;
    });
    AddSuspects("  Its fastest-growing sites:\n", sites);
  }

  void AddSuspects(const char* heading, std::span<const RankedSite> shares) {
    shares = shares.first(std::min(shares.size(), options_.top.value_or(kSuspectsShown)));
    if (!shares.empty()) text_ += heading;
    for (const RankedSite& share : shares) {
      const Site& site = process_.site(share.site);
      suspects_.insert(share.site);
      StrAppend(&text_, "    ", About(process_, site), DescribeAmount(site, share.amount),
                GrowthSuffix(site), ", from ", Headline(*site.stack), "\n");
    }
  }

  // The first --top entries and the suspects, and one line for the rest.
  template <typename AddOne>
  void AddList(std::span<const RankedSite> shares, const char* state, AddOne add_one) {
    std::vector<RankedSite> rest;
    for (size_t i = 0; i < shares.size(); ++i) {
      if (i < options_.sites_shown() || suspects_.contains(shares[i].site)) {
        add_one(shares[i]);
      } else {
        rest.push_back(shares[i]);
      }
    }
    if (rest.empty()) return;
    StrAppend(&text_, "\nAlso ", state, ": ", About(process_),
              DescribeAmount(process_.site(rest[0].site), Sum(rest)), " at ",
              FormatCount(rest.size(), "more site"), ". See them with: ", HowToSeeAll(options_),
              "\n");
  }

  void AddSites(std::span<const RankedSite> shares, const char* label, const char* state,
                const char* reason = "") {
    AddList(shares, state, [&](const RankedSite& share) { AddSite(share, label, reason); });
  }

  void AddHeading(const Site& site, Amount amount, const char* label, const char* reason) {
    const char* doubt = process_.dropped_events == 0 && !process_.scan_note.empty()
                            ? " (uncertain: see the note on the scan)"
                            : " (uncertain: a dropped event could explain it)";
    StrAppend(&text_, "\n", label, "  ", About(process_, site), DescribeAmount(site, amount),
              IsPageSite(site) || IsProfileSite(site) ? "" : HeapSuffix(site.heap),
              GrowthSuffix(site), reason, site.uncertain ? doubt : "", "\n", RenderOrigin(site));
  }

  void AddSite(const RankedSite& share, const char* label, const char* reason) {
    const Site& site = process_.site(share.site);
    AddHeading(site, share.amount, label, reason);
    text_ += RenderStack(*site.stack, "  ", options_);
    AddBlocks(share.site);
  }

  void AddLeak(SiteId id) {
    const std::span<const RankedSite> sites = lists_.leak_sites.at(id);
    Site all = process_.site(id);
    all.growth_per_second = 0;
    for (const RankedSite& share : sites) {
      const Site& site = process_.site(share.site);
      all.growing |= site.growing;
      if (site.growing) all.growth_per_second += site.growth_per_second;
    }
    const Amount lost = Sum(sites);
    AddHeading(all, lost, "LEAK",
               lost.blocks == 1 ? ", nothing points to it" : ", nothing points to them");
    text_ += RenderCallers(process_, sites, options_);
    for (const RankedSite& share : sites) AddBlocks(share.site);
    text_ += RenderOwnedLosses(process_, sites, options_);
  }

  // Once for each site, though its blocks may fall into several lists.
  void AddBlocks(SiteId id) {
    const std::vector<const Block*> blocks = std::exchange(blocks_[static_cast<size_t>(id)], {});
    const bool every = options_.show_allocs || options_.all;
    const size_t shown = every ? blocks.size() : std::min(blocks.size(), kDescriptorsShown);
    for (const Block* block : std::span(blocks).first(shown)) {
      StrAppend(&text_, "    ", DescribeBlock(snapshot_, process_, *block), "\n");
    }
    if (shown < blocks.size()) StrAppend(&text_, "    and ", blocks.size() - shown, " more\n");
  }

  void AddChain(const PointerChain& chain) {
    StrAppend(&text_, "  held by ", Printable(chain.root), "\n");
    const size_t count = chain.links.size();
    for (size_t i = 0; i < count; ++i) {
      if (!options_.all && count > kLinksShown + 1 && i == kLinksShown / 2) {
        StrAppend(&text_, "    -> ", FormatCount(count - kLinksShown, "more block"), "\n");
        i = count - kLinksShown / 2;
      }
      const PointerChain::Link& link = chain.links[i];
      StrAppend(&text_, "    -> ", FormatSize(link.size), " at ", FormatAddress(link.address),
                " from ", SiteHeadline(process_, link.site),
                i + 1 < count ? StrCat(", by its pointer at +", link.offset) : "", "\n");
    }
  }

  void AddUnfreed() {
    const auto malloc_heap = lists_.unfreed.find(kMallocHeap);
    if (malloc_heap != lists_.unfreed.end()) AddSites(malloc_heap->second, "UNFREED", "unfreed");
    for (const auto& [heap, shares] : lists_.unfreed) {
      if (heap == kMallocHeap) continue;
      if (heap == kThreadStackHeap) {
        AddSites(shares, "NOT JOINED", "not joined", ", kept by ended threads that were made at");
        continue;
      }
      StrAppend(&text_, "\nHeap ", Printable(heap), ": ", About(process_),
                DescribeAmount(heap, Sum(shares)), " at ", FormatCount(shares.size(), "site"),
                "\n");
      const bool kernel = heap == kKernelHeap;
      AddSites(shares, kernel ? "LIVE" : "UNFREED", kernel ? "live" : "unfreed");
    }
    text_ += RenderCaches(process_, options_.sites_shown(), /*sign=*/false);
  }

  // A fault says where memory was touched, and never that it is lost.
  void AddTouched() {
    if (lists_.touched.empty()) return;
    StrAppend(&text_, "\nHeap pages: about ", FormatSize(Sum(lists_.touched).bytes),
              " that is still resident was first touched at ",
              FormatCount(lists_.touched.size(), "site"), "\n");
    AddSites(lists_.touched, "TOUCHED", "touched");
  }

  void AddProfiled() {
    if (lists_.profiled.empty()) return;
    StrAppend(&text_, "\nHeap go: about ", FormatSize(Sum(lists_.profiled).bytes),
              " was in use at the last collection, by the program's own heap profile\n");
    AddSites(lists_.profiled, "IN USE", "in use");
  }

  // What is no problem takes one line, unless the user asked about it.
  void AddQuietLists() {
    const bool listed = options_.all || options_.show_allocs;
    std::vector<RankedSite> asked, unasked;
    for (const RankedSite& share : lists_.reachable) {
      const Site& site = process_.site(share.site);
      (listed || site.why || site.growing || suspects_.contains(share.site) ? asked : unasked)
          .push_back(share);
    }
    AddList(asked, "reachable", [&](const RankedSite& share) {
      AddSite(share, "REACHABLE", "");
      if (const auto& why = process_.site(share.site).why) AddChain(*why);
    });
    const bool unjudged_listed = listed || process_.out_of_memory;
    if (unjudged_listed) AddSites(lists_.unjudged, "LIVE", "live", ", not judged by the scan");
    if (listed) AddSites(lists_.suppressed, "SUPPRESSED", "suppressed");

    std::string lines;
    const auto add_line = [&](const char* lead, std::span<const RankedSite> shares) {
      if (shares.empty()) return;
      StrAppend(&lines, lead, About(process_), FormatSize(Sum(shares).bytes), " at ",
                FormatCount(shares.size(), "site"), ". See them with: ", HowToSeeAll(options_),
                "\n");
    };
    if (!ListsPossible())
      add_line("Also held only by pointers into their middle: ", lists_.possible);
    add_line("Also live and reachable: ", unasked);
    if (!unjudged_listed) add_line("Also live, but not judged by the scan: ", lists_.unjudged);
    for (const SuppressionUse& use : process_.suppressions) {
      if (use.amount.blocks == 0) continue;
      StrAppend(&lines, "Suppressed: ", DescribeAmount(kMallocHeap, use.amount), " by ",
                Printable(use.rule), "\n");
    }
    if (!lines.empty()) text_ += "\n" + lines;
  }

  const Snapshot& snapshot_;
  const Process& process_;
  const ReportOptions& options_;
  const Outcome outcome_;
  const SiteLists lists_;
  std::vector<std::vector<const Block*>> blocks_;
  std::set<SiteId> suspects_;  // Of running out of memory.
  std::string text_;
};

// Those that a report of many processes gives a paragraph. Without a scan, unfreed blocks are all
// the evidence there is, so the largest holders count, unless an exec has released their heap.
std::set<const Process*> WorthAParagraph(const Snapshot& snapshot,
                                         std::span<const ProcessText> texts) {
  std::set<ProcessKey> keys;
  for (const Process& process : snapshot.processes) keys.insert(process.key);
  std::set<const Process*> chosen;
  std::vector<const Process*> holders;
  for (size_t i = 0; i < texts.size(); ++i) {
    const Process& process = snapshot.processes[i];
    const bool replaced = keys.contains({process.key.pid, process.key.generation + 1});
    if (texts[i].remarkable()) {
      chosen.insert(&process);
    } else if (LacksScan(process) && process.totals.live.blocks > 0 && !replaced) {
      holders.push_back(&process);
    }
  }
  std::ranges::stable_sort(holders, std::greater(),
                           [](const Process* process) { return process->totals.live.bytes; });
  holders.resize(std::min(holders.size(), kUnscannedShown));
  chosen.insert(holders.begin(), holders.end());
  return chosen;
}

std::string Overview(const Snapshot& snapshot, std::span<const ProcessText> texts) {
  const int64_t problems = std::ranges::count_if(texts, [](const ProcessText& text) {
    return text.outcome().has_findings() || text.outcome().growing;
  });
  std::string text = StrCat(
      FormatCount(std::ssize(snapshot.processes), "process"),
      snapshot.of_whole_machine && !snapshot.host.empty() ? " on " + Printable(snapshot.host) : "",
      ", ", FormatCount(problems), " with problems found");
  const auto add = [&](const char* state, auto applies) {
    const int64_t count = std::ranges::count_if(snapshot.processes, applies);
    if (count > 0) StrAppend(&text, ", ", FormatCount(count), " ", state);
  };
  add("not traced", [](const Process& one) {
    return one.coverage == Coverage::kCounters && !one.is_inspected();
  });
  add("not inspected", [](const Process& one) {
    return one.is_inspected() && OutcomeOf(one).check == Completeness::kFailed;
  });
  add("only sampled", [](const Process& one) { return one.coverage == Coverage::kSampled; });
  add("not scanned", LacksScan);
  add("incomplete", [](const Process& one) { return one.dropped_events != 0; });
  return text + "\n";
}

std::string RenderGap(const Snapshot& snapshot) {
  if (!snapshot.origin || snapshot.origin->missed == 0) return "";
  return StrCat("\nGap: ", FormatCount(snapshot.origin->missed, "snapshot"),
                " before this one had left the agent's buffer before a pull.\n");
}

}  // namespace

std::string RenderText(const Snapshot& snapshot, const ReportOptions& options) {
  if (snapshot.processes.empty()) return "No process was traced.\n";
  std::vector<ProcessText> texts;
  for (const Process& process : snapshot.processes) texts.emplace_back(snapshot, process, options);
  const bool fold = texts.size() > kFewProcesses && !options.all && !options.show_allocs;
  const std::set<const Process*> chosen = WorthAParagraph(snapshot, texts);
  std::vector<std::string> paragraphs, others;
  std::vector<const Process*> quiet, merged;
  const auto is_merged = [&](size_t i) {
    return !options.all && !options.show_allocs && !snapshot.of_whole_machine &&
           texts[i].mergeable() && (fold || texts[i].outcome().has_findings());
  };
  for (size_t i = 0; i < texts.size(); ++i) {
    if (is_merged(i)) merged.push_back(&snapshot.processes[i]);
  }
  const std::string suite = RenderSuite(merged, options, HowToSeeAll(options));
  if (!suite.empty()) paragraphs.push_back(suite);
  for (size_t i = 0; i < texts.size(); ++i) {
    if (!suite.empty() && is_merged(i)) {
      if (!texts[i].outcome().has_findings()) quiet.push_back(&snapshot.processes[i]);
    } else if (fold && !chosen.contains(&snapshot.processes[i])) {
      quiet.push_back(&snapshot.processes[i]);
    } else {
      (texts[i].outcome().needs_attention() ? paragraphs : others).push_back(texts[i].Build());
    }
  }
  if (texts.size() > 1) {
    paragraphs.insert(paragraphs.begin(), Overview(snapshot, texts));
  }
  paragraphs.insert(paragraphs.end(), others.begin(), others.end());
  if (!quiet.empty()) {
    paragraphs.push_back(
        StrCat(RenderQuietProcesses(quiet), "See each process with: ", HowToSeeAll(options), "\n"));
  }
  return absl::StrJoin(paragraphs, "\n") + RenderMachineGrowth(snapshot.machine) +
         RenderGap(snapshot) + RenderMissingNames(snapshot);
}

}  // namespace mlbpf
