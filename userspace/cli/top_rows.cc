#include "cli/top_rows.h"

#include <algorithm>
#include <array>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "analysis/process_summary.h"
#include "analysis/summary.h"
#include "base/printable.h"
#include "base/units.h"
#include "model/enum_names.h"
#include "report/cache_text.h"
#include "report/growth_text.h"
#include "report/memory_error_text.h"
#include "report/stack_text.h"
#include "report/view.h"

namespace mlbpf {

const char kProcessHeading[] =
    "    PID      RSS     LIVE     LOST       GROWTH ERR COVERAGE     COMMAND";
const char kSiteHeading[] = "    LIVE    BLOCKS     LOST       GROWTH SITE";

namespace {

// A cell whose figure is not known. A zero would read as healthy.
constexpr char kUnknownCell[] = "-";

struct RankedRow {
  TopRow row;
  std::array<double, 4> sort_keys;  // By TopOrder. Their own order breaks ties.
  std::string name;
};

std::vector<TopRow> InOrder(std::vector<RankedRow> ranked, TopOrder order) {
  if (order == TopOrder::kName) {
    std::ranges::stable_sort(ranked, {}, &RankedRow::name);
  } else {
    std::ranges::stable_sort(ranked, std::greater(), [order](const RankedRow& one) {
      return std::pair(one.sort_keys[static_cast<size_t>(order)], one.sort_keys);
    });
  }
  std::vector<TopRow> rows;
  for (RankedRow& one : ranked) rows.push_back(std::move(one.row));
  return rows;
}

std::string Narrow(const std::string& figure) {
  return absl::StrReplaceAll(figure, {{" bytes", " B"}, {" byte", " B"}});
}

std::string SizeCell(int64_t bytes, bool estimated = false) {
  return (estimated ? "~" : "") + Narrow(FormatSize(bytes));
}

bool HasPart(const std::string& text, const std::string& filter) {
  return absl::StrContains(absl::AsciiStrToLower(text), absl::AsciiStrToLower(filter));
}

bool StackHasPart(const Stack& stack, const std::string& filter) {
  return filter.empty() ||
         std::ranges::any_of(StackRows(stack, /*every_frame=*/true), [&](const StackRow& row) {
           return HasPart(row.function, filter) || HasPart(row.place, filter);
         });
}

std::string KeyOfStack(std::string key, const StackRef& stack) {
  if (stack == nullptr) return key;
  for (const auto& frame : stack->frames) absl::StrAppend(&key, " ", frame->offset);
  return key;
}

std::string GrowthCell(const Growth& growth) {
  if (growth.trend == Trend::kUnknown) return kUnknownCell;
  return growth.bytes_per_second > 0 ? Narrow(FormatByteRate(growth.bytes_per_second))
                                     : NameOf(growth.trend);
}

std::string SiteText(const Site& site, const std::string& headline) {
  const bool bytes = CountsBytes(site);
  return absl::StrFormat(
      "%8s %9s %8s %12s %s%s", bytes ? SizeCell(site.live.bytes, site.estimated) : kUnknownCell,
      FormatCount(site.live.blocks), site.verdicts ? SizeCell(LostAt(site).bytes) : kUnknownCell,
      site.growing ? Narrow(FormatSiteRate(site)) : "",
      site.heap == kMallocHeap ? "" : "[" + Printable(site.heap) + "] ", headline);
}

std::string DetailsOf(const Process& process, const Site& site) {
  std::string text = absl::StrCat("Live: ", About(process, site), DescribeAmount(site, site.live),
                                  GrowthSuffix(site), "\n", FormatCount(site.allocs, "allocation"),
                                  ", ", FormatCount(site.frees, "free"), "\n");
  for (const Verdict verdict : kJudgedVerdicts) {
    if (!site.verdicts || (*site.verdicts)[verdict].blocks == 0) continue;
    absl::StrAppend(&text, absl::StrReplaceAll(NameOf(verdict), {{"_", " "}}), ": ",
                    DescribeAmount(site, (*site.verdicts)[verdict]), "\n");
  }
  if (site.uncertain) text += "Uncertain: a dropped event or unread memory could explain this.\n";
  if (!site.suppressed_by.empty()) text += "Suppressed by " + Printable(site.suppressed_by) + "\n";
  return text + RenderOrigin(site) + "\n" + RenderStack(*site.stack, "", {.all = true});
}

std::string DetailsOf(const MemoryError& error) {
  std::string text =
      absl::StrCat(NameOf(error.kind), " at ", FormatAddress(error.address), ", ",
                   FormatCount(error.count, "time"), error.uncertain ? ", uncertain" : "", "\n");
  if (!error.detail.empty()) absl::StrAppend(&text, Printable(error.detail), "\n");
  for (const auto& [label, stack] : StacksOf(error)) {
    std::string title = label;
    title[0] = absl::ascii_toupper(title[0]);
    absl::StrAppend(&text, "\n", title, "\n", RenderStack(*stack, ""));
  }
  return text;
}

}  // namespace

std::vector<TopRow> ProcessRows(const Snapshot& snapshot, TopOrder order,
                                const std::string& filter) {
  std::vector<RankedRow> ranked;
  for (const Process& process : snapshot.processes) {
    const std::string name = Printable(process.command);
    if (!HasPart(name, filter) && absl::StrCat(process.key.pid) != filter) continue;
    const ProcessSummary summary = Summarize(process);
    const int64_t lost = summary.lost_bytes.value_or(0);
    const int64_t live = summary.live.value_or(Amount()).bytes;
    const int64_t rss = summary.rss_bytes.value_or(0);
    const char* end = process.out_of_memory ? "killed" : "ended";
    const std::string text = absl::StrFormat(
        "%7d %8s %8s %8s %12s %3d %-12s %s", process.key.pid, process.ended ? end : SizeCell(rss),
        summary.live
            ? SizeCell(live, process.coverage == Coverage::kSampled && !process.has_budgeted_walk())
            : kUnknownCell,
        summary.lost_bytes ? SizeCell(lost) : kUnknownCell, GrowthCell(process.growth),
        summary.outcome.errors, NameOf(process.coverage), name);
    ranked.push_back({{ViewId({snapshot, process}), text, &process},
                      {static_cast<double>(lost), process.growth.bytes_per_second,
                       static_cast<double>(live), static_cast<double>(rss)},
                      name});
  }
  return InOrder(std::move(ranked), order);
}

std::vector<TopRow> SiteRows(const Process& process, TopOrder order, const std::string& filter) {
  std::vector<TopRow> rows;
  for (const MemoryError& error : process.errors) {
    if (!StackHasPart(error.lead(), filter)) continue;
    const std::string what =
        absl::StrCat(NameOf(error.kind), ", ", FormatCount(error.count, "time"));
    rows.push_back(
        {.key = KeyOfStack(KeyOfStack(NameOf(error.kind), error.stack), error.alloc_stack),
         .text = absl::StrFormat("%-40s %s", what, Headline(error.lead())),
         .process = &process,
         .error = &error});
  }
  std::vector<RankedRow> ranked;
  for (const Site& site : process.sites) {
    if (!StackHasPart(*site.stack, filter)) continue;
    const std::string name = Headline(*site.stack);
    ranked.push_back({{KeyOfStack(site.heap, site.stack), SiteText(site, name), &process, &site},
                      {static_cast<double>(LostAt(site).bytes), site.growth_per_second,
                       static_cast<double>(site.live.bytes), static_cast<double>(site.live.blocks)},
                      name});
  }
  std::ranges::move(InOrder(std::move(ranked), order), std::back_inserter(rows));
  return rows;
}

std::vector<TopRow> DetailRows(const TopRow& row) {
  const std::string text = row.error ? DetailsOf(*row.error) : DetailsOf(*row.process, *row.site);
  std::vector<TopRow> rows;
  for (const auto line : absl::StrSplit(absl::StripTrailingAsciiWhitespace(text), '\n')) {
    rows.push_back({absl::StrCat(rows.size()), std::string(line)});
  }
  return rows;
}

}  // namespace mlbpf
