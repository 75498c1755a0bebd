#include <map>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "analysis/summary.h"
#include "base/printable.h"
#include "report/calls.h"
#include "report/export.h"

namespace mlbpf {

Amount WeightOf(const Site& site, const std::string& heap, Weight weight) {
  if (site.heap != heap) return {};
  if (weight == Weight::kAllocated) return {site.allocs, site.allocated_bytes};
  return weight == Weight::kLost ? LostAt(site) : site.live;
}

std::string RenderFolded(const Snapshot& snapshot, const ExportOptions& options) {
  // The format has no escape for its separator.
  const auto field = [](const std::string& name) {
    return absl::StrReplaceAll(name, {{";", ":"}});
  };
  std::map<std::string, int64_t> lines;
  for (const Process& process : snapshot.processes) {
    for (const Site& site : process.sites) {
      const int64_t bytes = WeightOf(site, options.heap, options.weight).bytes;
      if (bytes <= 0) continue;
      std::string line = field(Printable(process.command));
      if (site.stack->truncated) absl::StrAppend(&line, ";", kCutStackName);
      const std::vector<Call> calls = CallsOf(*site.stack);
      for (auto call = calls.rbegin(); call != calls.rend(); ++call) {
        absl::StrAppend(&line, ";", field(FunctionName(*call)));
      }
      lines[line] += bytes;
    }
  }
  std::string text;
  for (const auto& [line, bytes] : lines) absl::StrAppend(&text, line, " ", bytes, "\n");
  return text;
}

}  // namespace mlbpf
