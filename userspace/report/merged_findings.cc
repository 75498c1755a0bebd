#include "report/merged_findings.h"

#include <algorithm>
#include <map>
#include <tuple>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "analysis/frame_roles.h"
#include "analysis/inventories.h"
#include "base/printable.h"
#include "base/units.h"
#include "model/enum_names.h"
#include "report/inventory_text.h"
#include "report/memory_error_text.h"
#include "report/quiet_processes.h"
#include "report/site_lists.h"
#include "report/stack_text.h"

namespace mlbpf {
namespace {

constexpr char kPossibleLeak[] = "possible-leak";

// FNV-1a. Unlike Abseil's hashes, it is the same in every run.
uint64_t LastingHash(const std::string& text) {
  uint64_t hash = 0xcbf29ce484222325;
  for (const char byte : text) hash = (hash ^ static_cast<uint8_t>(byte)) * 0x100000001b3;
  return hash;
}

class FindingMerger {
 public:
  void AddProcess(const Process& process, const std::set<FailOn>& fail_on) {
    const SiteLists lists(process, SortOrder::kSize);
    for (const RankedSite& leak : lists.leaks) {
      Amount indirect = leak.amount;
      const Amount lost = Sum(lists.leak_sites.at(leak.site));
      AddTimes(indirect, lost, -1);
      AddSite(process, kLeakFinding, {leak.site, lost}, indirect);
    }
    const auto add_all = [&](const char* kind, std::span<const RankedSite> shares) {
      for (const RankedSite& share : shares) AddSite(process, kind, share);
    };
    add_all(kLeakFinding, lists.indirect);
    const bool lists_all = fail_on.contains(FailOn::kUnfreed);
    if (lists_all || fail_on.contains(FailOn::kPossiblyLost))
      add_all(kPossibleLeak, lists.possible);
    if (lists_all || fail_on.contains(FailOn::kReachable)) add_all("reachable", lists.reachable);
    for (const auto& [heap, shares] : lists.unfreed) {
      if (lists_all) add_all("unfreed", shares);
    }
    for (const MemoryError& error : process.errors) {
      if (error.uncertain) continue;
      Add(process,
          {NameOf(error.kind), error.heap, {error.count, 0}, {}, {}, &error.lead(), &error});
    }
    if (process.out_of_memory) Add(process, {.kind = kOutOfMemoryFinding});
    if (process.is_inspected() || process.has_budgeted_walk()) AddGroups(process);
  }

  std::vector<MergedFinding> Finish() && {
    std::vector<MergedFinding> list;
    std::map<std::string, int> counts;
    for (auto& [key, finding] : findings_) {
      const std::string& lasting = std::get<0>(key);
      finding.fingerprint = absl::StrFormat("%016x:%d", LastingHash(lasting), ++counts[lasting]);
      list.push_back(std::move(finding));
    }
    std::ranges::stable_sort(list, std::greater(), [](const MergedFinding& finding) {
      return std::pair(finding.error != nullptr, finding.amount.bytes + finding.indirect.bytes);
    });
    return list;
  }

 private:
  // The part that a rebuild leaves as it is, the whole path of the file, and the line or offset.
  using Key = std::tuple<std::string, std::string, uint64_t>;

  static Key KeyOf(const Process& process, const MergedFinding& finding) {
    const auto name_of = [](const std::string& path) { return path.substr(path.rfind('/') + 1); };
    const std::string kind = absl::StrCat(finding.kind, "\n", finding.heap, "\n");
    const std::optional<Call> call = finding.stack ? HeadlineOf(*finding.stack) : std::nullopt;
    if (!call) {
      return {absl::StrCat(kind, name_of(process.exe), "\n",
                           finding.group ? GroupKey(*finding.group) : ""),
              process.exe, 0};
    }
    const Location& place = *call->location;
    const bool has_line = place.line != 0;
    const std::string file = has_line              ? place.file
                             : call->frame->module ? call->frame->module->path
                                                   : "";
    return {absl::StrCat(kind, place.function, "\n", name_of(file)), file,
            has_line ? place.line : call->frame->offset};
  }

  void AddSite(const Process& process, const char* kind, const RankedSite& share,
               Amount indirect = {}) {
    const Site& site = process.site(share.site);
    if (!site.uncertain && site.suppressed_by.empty())
      Add(process, {kind, site.heap, share.amount, indirect, {}, site.stack.get()});
  }

  void AddGroups(const Process& process) {
    for (const BlockGroup* group : LeakingGroups(*process.inventory)) {
      MergedFinding finding = {.kind = kLeakFinding,
                               .amount = (*group->verdicts)[Verdict::kDefinitelyLost],
                               .group = group};
      for (const OwnedGroup& owned : group->owned) finding.indirect += owned.amount;
      Add(process, std::move(finding));
    }
    if (const Amount lost = ScatteredLoss(*process.inventory); lost.blocks > 0)
      Add(process, {.kind = kLeakFinding, .amount = lost});
  }

  void Add(const Process& process, MergedFinding finding) {
    const auto [entry, is_new] = findings_.try_emplace(KeyOf(process, finding), finding);
    MergedFinding& merged = entry->second;
    if (!is_new) {
      merged.amount += finding.amount;
      merged.indirect += finding.indirect;
    }
    if (is_new || merged.processes.back() != &process) merged.processes.push_back(&process);
  }

  std::map<Key, MergedFinding> findings_;
};

std::string WhoHasIt(const MergedFinding& finding) {
  if (finding.processes.size() == 1) return "  in " + ProcessTitle(*finding.processes[0]) + "\n";
  return absl::StrCat("  in ", FormatCount(std::ssize(finding.processes), "process"), ": ",
                      CommonestCommands(finding.processes), "\n");
}

}  // namespace

std::vector<MergedFinding> MergeFindings(std::span<const Process* const> processes,
                                         const std::set<FailOn>& fail_on) {
  FindingMerger merger;
  for (const Process* process : processes) merger.AddProcess(*process, fail_on);
  return std::move(merger).Finish();
}

std::vector<const Process*> PointersToProcesses(const Snapshot& snapshot) {
  std::vector<const Process*> pointers;
  for (const Process& process : snapshot.processes) pointers.push_back(&process);
  return pointers;
}

std::string HeadingOf(const MergedFinding& finding) {
  const std::string label =
      absl::AsciiStrToUpper(absl::StrReplaceAll(finding.kind, {{"-", " "}})) + "  ";
  if (finding.error != nullptr) {
    MemoryError all = *finding.error;
    all.count = finding.amount.blocks;
    const std::string text = FindingText(*finding.processes[0], all, {});
    return text.substr(0, text.find('\n'));
  }
  if (finding.kind == kOutOfMemoryFinding) return label + "the kernel killed it for lack of memory";
  const std::string amount =
      finding.group != nullptr
          ? DescribeGroup(*finding.group, finding.amount)
          : DescribeAmount(finding.heap, finding.amount) + HeapSuffix(finding.heap);
  if (finding.kind == kPossibleLeak) return label + amount + ", no pointer leads to their start";
  if (finding.kind != kLeakFinding) return label + amount;
  return label + amount +
         (finding.amount.blocks == 1 ? ", nothing points to it" : ", nothing points to them");
}

std::string RenderMergedFinding(const MergedFinding& finding, const ReportOptions& options) {
  std::string text = HeadingOf(finding) + "\n" + WhoHasIt(finding);
  if (finding.error != nullptr) {
    const std::string own = FindingText(*finding.processes[0], *finding.error, options);
    return text + own.substr(own.find('\n') + 1);
  }
  if (finding.stack != nullptr) text += RenderStack(*finding.stack, "  ", options);
  if (finding.indirect.blocks == 0) return text;
  return absl::StrCat(text, "  indirectly lost: ", DescribeAmount(finding.heap, finding.indirect),
                      "\n");
}

std::string RenderSuite(std::span<const Process* const> processes, const ReportOptions& options,
                        const std::string& see_all) {
  const std::vector<MergedFinding> findings = MergeFindings(processes);
  bool is_shared = std::ranges::any_of(
      findings, [](const MergedFinding& finding) { return finding.processes.size() > 1; });
  std::map<std::string, Amount> suppressed;
  Amount possible;
  for (const Process* process : processes) {
    possible += Sum(SiteLists(*process, SortOrder::kSize).possible);
    for (const SuppressionUse& use : process->suppressions) {
      if (use.amount.blocks == 0) continue;
      is_shared |= suppressed.contains(use.rule);
      suppressed[use.rule] += use.amount;
    }
  }
  if (!is_shared) return "";

  std::vector<std::string> paragraphs;
  size_t leaks = 0;
  Amount rest;
  for (const MergedFinding& finding : findings) {
    if (finding.error != nullptr || ++leaks <= options.sites_shown()) {
      paragraphs.push_back(RenderMergedFinding(finding, options));
    } else {
      (rest += finding.amount) += finding.indirect;
    }
  }
  std::string lines;
  if (rest.blocks != 0) {
    absl::StrAppend(&lines, "Also leaked: ", DescribeAmount(kMallocHeap, rest), " at ",
                    FormatCount(leaks - options.sites_shown(), "more site"),
                    ". See them with: ", see_all, "\n");
  }
  if (possible.blocks != 0) {
    absl::StrAppend(&lines,
                    "Also held only by pointers into their middle: ", FormatSize(possible.bytes),
                    ". See them with: ", see_all, "\n");
  }
  for (const auto& [rule, amount] : suppressed) {
    absl::StrAppend(&lines, "Suppressed: ", DescribeAmount(kMallocHeap, amount), " by ",
                    Printable(rule), "\n");
  }
  if (!lines.empty()) paragraphs.push_back(lines);
  return absl::StrJoin(paragraphs, "\n");
}

}  // namespace mlbpf
