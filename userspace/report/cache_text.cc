#include "report/cache_text.h"

#include <algorithm>
#include <map>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "base/printable.h"
#include "base/units.h"
#include "report/stack_text.h"

namespace mlbpf {

std::string RenderOrigin(const Site& site) {
  std::vector<std::string> caches;
  for (const CacheShare& cache : site.caches) {
    if (cache.live != Amount{}) caches.push_back(Printable(cache.name));
  }
  if (caches.empty()) return "";
  return absl::StrCat("  from ", absl::StrJoin(caches, ", "),
                      site.made_by.empty() ? "" : ", made by " + Printable(site.made_by), "\n");
}

std::string RenderCaches(const Process& process, size_t top, bool sign) {
  std::map<std::string, Amount> sums;
  for (const Site& site : process.sites) {
    for (const CacheShare& cache : site.caches) sums[cache.name] += cache.live;
  }
  std::vector<CacheShare> caches;
  for (const auto& [name, live] : sums) {
    if (live != Amount{}) caches.push_back({name, live});
  }
  std::ranges::stable_sort(caches, std::greater(),
                           [](const CacheShare& cache) { return std::abs(cache.live.bytes); });
  std::string text = caches.empty() ? "" : "\nBy cache:\n";
  for (size_t i = 0; i < std::min(top, caches.size()); ++i) {
    absl::StrAppendFormat(&text, "  %-24s %s\n", Printable(caches[i].name),
                          DescribeAmount(kKernelHeap, caches[i].live, sign));
  }
  if (top < caches.size())
    absl::StrAppend(&text, "  and ", FormatCount(caches.size() - top), " more\n");
  return text;
}

}  // namespace mlbpf
