#include "report/leak_text.h"

#include <algorithm>
#include <cstddef>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "base/units.h"
#include "report/site_lists.h"
#include "report/stack_text.h"

namespace mlbpf {
namespace {

constexpr size_t kCallersShown = 5;
constexpr size_t kOwnedLossesShown = 5;

size_t CountCommonRows(const std::vector<StackRow>& one, const std::vector<StackRow>& other) {
  return std::mismatch(one.begin(), one.end(), other.begin(), other.end()).first - one.begin();
}

std::string AmountText(const Process& process, const Site& site, Amount amount) {
  return About(process, site) + DescribeAmount(site, amount);
}

std::string RenderEachSite(const Process& process, std::span<const RankedSite> sites,
                           const ReportOptions& options) {
  std::string text;
  for (const RankedSite& share : sites) {
    const Site& site = process.site(share.site);
    absl::StrAppend(&text, "  ", AmountText(process, site, share.amount), " from\n",
                    RenderStack(*site.stack, "    ", options));
  }
  return text;
}

}  // namespace

std::string RenderCallers(const Process& process, std::span<const RankedSite> sites,
                          const ReportOptions& options) {
  const Site& first = process.site(sites[0].site);
  if (sites.size() == 1) return RenderStack(*first.stack, "  ", options);
  if (options.all) return RenderEachSite(process, sites, options);

  std::map<SiteId, std::vector<StackRow>> rows;
  for (const RankedSite& share : sites)
    rows[share.site] = StackRows(*process.site(share.site).stack, /*every_frame=*/false);
  const std::vector<StackRow>& lead = rows[sites[0].site];
  size_t common = lead.size();
  for (auto& [id, other] : rows) {
    // The headline is the same, though the library may have been entered by another function.
    other[0] = lead[0];
    common = std::min(common, CountCommonRows(lead, other));
  }
  std::string text =
      RenderRows({lead.begin(), lead.begin() + static_cast<ptrdiff_t>(common)}, "  ", options) +
      RenderSourceLine(*first.stack, 2, options);

  std::map<SiteId, std::string> caller_keys;
  for (const auto& [id, own] : rows) {
    if (own.size() > common) caller_keys[id] = own[common].function + "\n" + own[common].place;
  }
  const auto caller_of = [&](SiteId id) -> const std::string& { return caller_keys[id]; };
  const std::vector<RankedSite> callers = SumByKey(sites, options.sort, caller_of);
  if (callers.size() == 1) return text;
  const std::span shown = std::span(callers).first(std::min(callers.size(), kCallersShown));
  for (const RankedSite& caller : shown) {
    const std::vector<StackRow>& own = rows[caller.site];
    size_t end = own.size();
    for (const auto& [id, other] : rows) {
      if (caller_of(id) == caller_of(caller.site)) end = std::min(end, CountCommonRows(own, other));
    }
    absl::StrAppend(&text, "  ", AmountText(process, first, caller.amount),
                    end == common ? " with no further caller\n" : " called from\n",
                    RenderRows({own.begin() + static_cast<ptrdiff_t>(common),
                                own.begin() + static_cast<ptrdiff_t>(end)},
                               "    ", options));
  }
  if (const std::span rest = std::span(callers).subspan(shown.size()); !rest.empty()) {
    absl::StrAppend(&text, "  ", AmountText(process, first, Sum(rest)), " called from ",
                    FormatCount(rest.size(), "more place"), "\n");
  }
  return text;
}

std::string RenderOwnedLosses(const Process& process, std::span<const RankedSite> sites,
                              const ReportOptions& options) {
  std::vector<RankedSite> losses;
  for (const RankedSite& share : sites) {
    for (const OwnedLoss& loss : process.site(share.site).owned_losses)
      losses.push_back({loss.site, loss.amount});
  }
  const std::vector<RankedSite> owned =
      SumByKey(losses, options.sort, [&](SiteId id) { return SiteHeadline(process, id); });
  const size_t shown = options.all ? owned.size() : std::min(owned.size(), kOwnedLossesShown);
  std::string text;
  const auto add = [&](Amount amount, const std::string& origin) {
    absl::StrAppend(&text,
                    "  indirectly lost: ", AmountText(process, process.site(sites[0].site), amount),
                    " from ", origin, "\n");
  };
  for (const RankedSite& share : std::span(owned).first(shown))
    add(share.amount, SiteHeadline(process, share.site));
  if (shown < owned.size())
    add(Sum(std::span(owned).subspan(shown)), FormatCount(owned.size() - shown, "more site"));
  return text;
}

std::string SiteHeadline(const Process& process, SiteId id) {
  return id == kHiddenSite ? "a site that the size filter hides"
                           : Headline(*process.site(id).stack);
}

}  // namespace mlbpf
