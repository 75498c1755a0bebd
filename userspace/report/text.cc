#include "report/text.h"

#include <span>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "analysis/block_filter.h"
#include "base/units.h"
#include "model/words.h"
#include "report/growth_text.h"
#include "report/layout_text.h"
#include "report/printable.h"
#include "report/site_lists.h"
#include "report/stack_text.h"

namespace mlbpf {
namespace {

using absl::StrAppend;
using absl::StrCat;

constexpr size_t kDescriptorsShown = 8;
constexpr size_t kOwnedLossesShown = 5;
constexpr size_t kLinksShown = 12;

std::string FindingText(const Finding& finding, bool every_frame) {
  std::string text = absl::AsciiStrToUpper(absl::StrReplaceAll(NameOf(finding.kind), {{"-", " "}}));
  if (finding.heap == kFdHeap) {
    StrAppend(&text, "  descriptor ", finding.address);
  } else if (finding.heap != kMallocHeap) {
    StrAppend(&text, "  ", FormatAddress(finding.address), " of heap ", Printable(finding.heap));
  } else {
    StrAppend(&text, "  ", finding.size ? FormatSize(*finding.size) + " at " : "",
              FormatAddress(finding.address));
  }
  if (!finding.detail.empty()) StrAppend(&text, ", ", Printable(finding.detail));
  if (finding.count != 1) StrAppend(&text, ", ", FormatCount(finding.count, "time"));
  if (finding.uncertain) text += " (uncertain: a dropped event could explain it)";
  const bool again = finding.kind == FindingKind::kDoubleFree;
  text += "\n" +
          RenderStack(*finding.stack, again ? "  freed again   " : "  freed         ", every_frame);
  if (finding.free_stack) text += RenderStack(*finding.free_stack, "  first freed   ", every_frame);
  if (finding.alloc_stack) {
    text += RenderStack(*finding.alloc_stack, "  allocated     ", every_frame);
  }
  return text;
}

class ProcessText {
 public:
  ProcessText(const Snapshot& snapshot, const Process& process, const ReportOptions& options)
      : snapshot_(snapshot),
        process_(process),
        options_(options),
        lists_(process, options.sort),
        blocks_(BlocksBySite(process, options.show_allocs)) {}

  size_t problems() const {
    return lists_.leaks.size() + lists_.indirect.size() + process_.errors.size();
  }

  std::string Build() {
    const std::string trend = SummarizeGrowth(process_.growth);
    StrAppend(&text_, ProcessTitle(process_), ", ", NameOf(process_.coverage), ": ", Summary(),
              trend.empty() ? "" : "; ", trend, "\n");
    AddCaveats();
    if (process_.growth.growing()) text_ += "\n" + RenderGrowth(process_.growth);
    AddList(lists_.leaks, "leaked", [&](const Share& share) { AddLeak(share.site); });
    AddSites(lists_.indirect, "LEAK", "indirectly lost", ", only lost blocks point to them");
    for (const Finding& finding : process_.errors)
      text_ += "\n" + FindingText(finding, options_.all);
    AddSites(lists_.possible, "POSSIBLE LEAK", "possibly lost",
             ", no pointer leads to their start");
    AddUnfreed();
    text_ += RenderLayouts(process_, options_);
    AddQuietLists();
    return std::move(text_);
  }

 private:
  std::string Summary() const {
    if (process_.coverage == Coverage::kCounters) {
      return StrCat("not traced, ", FormatSize(process_.os.rss_bytes), " resident");
    }
    std::vector<std::string> parts;
    if (problems() > 0) parts.push_back(FormatCount(problems(), "problem"));
    if (process_.dropped_events != 0) parts.push_back("incomplete");
    if (!lists_.possible.empty()) {
      parts.push_back(FormatSize(Sum(lists_.possible).bytes) + " possibly lost");
    }
    for (const auto& [heap, shares] : lists_.unfreed) {
      parts.push_back(StrCat(DescribeAmount(heap, Sum(shares)), " unfreed", HeapSuffix(heap)));
    }
    if (!parts.empty()) return absl::StrJoin(parts, ", ");
    const char* extent = process_.coverage == Coverage::kExact ? "" : " among the blocks seen";
    return StrCat(process_.scanned ? "no leaks" : "nothing unfreed", " and no errors", extent);
  }

  void AddCaveats() {
    if (!process_.coverage_reason.empty()) {
      StrAppend(&text_, "  Coverage: ", Printable(process_.coverage_reason), "\n");
    }
    if (process_.dropped_events != 0) {
      StrAppend(&text_, "  WARNING: ", FormatCount(process_.dropped_events, "event"),
                " dropped. Leaks and errors may be missing, and counts may be wrong.\n");
    }
    if (!process_.scan_note.empty()) {
      StrAppend(&text_,
                process_.scanned ? "  Scan: " : "  Not scanned: ", Printable(process_.scan_note),
                "\n");
    }
  }

  // The first --top entries, and one line for the rest.
  template <typename AddOne>
  void AddList(std::span<const Share> shares, const char* state, AddOne add_one) {
    const size_t shown = std::min(shares.size(), options_.sites_shown());
    for (const Share& share : shares.first(shown)) add_one(share);
    if (shown == shares.size()) return;
    StrAppend(&text_, "\nAlso ", state, ": ",
              DescribeAmount(process_.site(shares[0].site).heap, Sum(shares.subspan(shown))),
              " at ", FormatCount(shares.size() - shown, "more site"),
              ". See them with: ", Rerun("--all"), "\n");
  }

  void AddSites(std::span<const Share> shares, const char* label, const char* state,
                const char* reason = "") {
    AddList(shares, state, [&](const Share& share) { AddSite(share, label, reason); });
  }

  void AddSite(const Share& share, const char* label, const char* reason) {
    const Site& site = process_.site(share.site);
    StrAppend(&text_, "\n", label, "  ", site.estimated ? "about " : "",
              DescribeAmount(site.heap, share.amount), HeapSuffix(site.heap), GrowthSuffix(site),
              reason, site.uncertain ? " (uncertain: a dropped event could explain it)" : "", "\n",
              RenderStack(*site.stack, "  ", options_.all));
    AddBlocks(share.site);
  }

  void AddLeak(SiteId id) {
    const Site& site = process_.site(id);
    const Amount lost = site.verdicts.value_or(Verdicts{})[Verdict::kDefinitelyLost];
    AddSite({id, lost}, "LEAK",
            lost.blocks == 1 ? ", nothing points to it" : ", nothing points to them");
    std::vector<Share> owned;
    for (const OwnedLoss& loss : site.owned_losses) owned.push_back({loss.site, loss.amount});
    Rank(owned, options_.sort);
    const size_t shown = options_.all ? owned.size() : std::min(owned.size(), kOwnedLossesShown);
    for (const Share& share : std::span(owned).first(shown)) {
      StrAppend(&text_, "  and so ", DescribeAmount(site.heap, share.amount), " from ",
                SiteHeadline(share.site), "\n");
    }
    if (shown < owned.size()) {
      StrAppend(&text_, "  and so ",
                DescribeAmount(site.heap, Sum(std::span(owned).subspan(shown))), " from ",
                FormatCount(owned.size() - shown, "more site"), "\n");
    }
  }

  std::string SiteHeadline(SiteId id) const {
    return id == kHiddenSite ? "a site that the size filter hides"
                             : Headline(*process_.site(id).stack);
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
                " from ", SiteHeadline(link.site),
                i + 1 < count ? StrCat(", by its pointer at +", link.offset) : "", "\n");
    }
  }

  void AddUnfreed() {
    const auto malloc_heap = lists_.unfreed.find(kMallocHeap);
    if (malloc_heap != lists_.unfreed.end()) AddSites(malloc_heap->second, "UNFREED", "unfreed");
    for (const auto& [heap, shares] : lists_.unfreed) {
      if (heap == kMallocHeap) continue;
      StrAppend(&text_, "\nHeap ", Printable(heap), ": ", DescribeAmount(heap, Sum(shares)), " at ",
                FormatCount(shares.size(), "site"), "\n");
      AddSites(shares, "UNFREED", "unfreed");
    }
  }

  // What is no problem takes one line, unless the user asked about it.
  void AddQuietLists() {
    const bool listed = options_.all || options_.show_allocs;
    std::vector<Share> asked, unasked;
    for (const Share& share : lists_.reachable) {
      const Site& site = process_.site(share.site);
      (listed || site.why || site.growing ? asked : unasked).push_back(share);
    }
    AddList(asked, "reachable", [&](const Share& share) {
      AddSite(share, "REACHABLE", "");
      if (const auto& why = process_.site(share.site).why) AddChain(*why);
    });
    if (listed) {
      AddSites(lists_.unjudged, "LIVE", "live", ", not judged by the scan");
      AddSites(lists_.suppressed, "SUPPRESSED", "suppressed");
    }

    std::string lines;
    const auto add_line = [&](const char* lead, std::span<const Share> shares) {
      if (shares.empty()) return;
      StrAppend(&lines, lead, FormatSize(Sum(shares).bytes), " at ",
                FormatCount(shares.size(), "site"), ". See them with: ", Rerun("--all"), "\n");
    };
    add_line("Also live and reachable: ", unasked);
    if (!listed) add_line("Also live, but not judged by the scan: ", lists_.unjudged);
    for (const SuppressionUse& use : process_.suppressions) {
      if (use.amount.blocks == 0) continue;
      StrAppend(&lines, "Suppressed: ", DescribeAmount(kMallocHeap, use.amount), " by ",
                Printable(use.rule), "\n");
    }
    if (!lines.empty()) text_ += "\n" + lines;
  }

  std::string Rerun(const std::string& flags) const {
    if (options_.source.empty()) return flags;
    return StrCat("mlbpf report ", ShellWord(options_.source), options_.source_flags, " ", flags);
  }

  const Snapshot& snapshot_;
  const Process& process_;
  const ReportOptions& options_;
  const SiteLists lists_;
  std::vector<std::vector<const Block*>> blocks_;
  std::string text_;
};

}  // namespace

std::string RenderText(const Snapshot& snapshot, const ReportOptions& options) {
  if (snapshot.processes.empty()) return "No process was traced.\n";
  std::vector<std::string> troubled, others;
  for (const Process& process : snapshot.processes) {
    ProcessText text(snapshot, process, options);
    (text.problems() > 0 || process.growth.growing() ? troubled : others).push_back(text.Build());
  }
  std::string text;
  if (snapshot.processes.size() > 1) {
    text = StrCat(FormatCount(snapshot.processes.size(), "process"), ", ", troubled.size(),
                  " with problems found\n\n");
  }
  troubled.insert(troubled.end(), others.begin(), others.end());
  return text + absl::StrJoin(troubled, "\n") + RenderMachineGrowth(snapshot.machine);
}

std::string RenderFinding(const Process& process, const Finding& finding) {
  return StrCat(ProcessTitle(process), ": ", FindingText(finding, /*every_frame=*/false));
}

std::string ProcessTitle(const Process& process) {
  return StrCat(Printable(process.command), " (pid ", process.key.pid, ")");
}

std::string DescribeBlock(const Snapshot& snapshot, const Process& process, const Block& block) {
  const std::string heap = block.site == kHiddenSite ? kMallocHeap : process.site(block.site).heap;
  std::string text;
  if (heap == kFdHeap) {
    const auto target = process.descriptor_targets.find(block.address);
    text = StrCat("fd ", block.address);
    if (target != process.descriptor_targets.end()) text += " -> " + Printable(target->second);
  } else {
    text = StrCat(
        FormatAddress(block.address), ", ",
        CountsBytes(heap) ? FormatCount(block.size, "byte") : "weight " + FormatCount(block.size));
  }
  StrAppend(&text, ", age ", FormatTimeSpan(AgeOf(block, snapshot)), ", thread ",
            uint32_t{block.thread});
  if (block.verdict != Verdict::kUnjudged) {
    StrAppend(&text, ", ", absl::StrReplaceAll(NameOf(block.verdict), {{"_", " "}}));
  }
  return text;
}

}  // namespace mlbpf
