#include "report/missing_names.h"

#include <map>
#include <vector>

#include "absl/strings/str_cat.h"
#include "analysis/frame_roles.h"
#include "analysis/summary.h"
#include "base/printable.h"
#include "base/units.h"
#include "report/memory_error_text.h"

namespace mlbpf {
namespace {

constexpr size_t kNamelessFilesShown = 4;

std::vector<StackRef> StacksOfFindings(const Process& process) {
  std::vector<StackRef> stacks;
  for (const Site& site : process.sites) {
    if (LostAt(site).blocks > 0 || site.growing) stacks.push_back(site.stack);
  }
  for (const MemoryError& error : process.errors) {
    for (const auto& [label, stack] : StacksOf(error)) stacks.push_back(stack);
  }
  for (size_t i = 0; process.inventory && i < process.inventory->groups.size(); ++i) {
    for (const GroupSite& share : process.inventory->groups[i].sites) {
      if (share.site != kHiddenSite) stacks.push_back(process.site(share.site).stack);
    }
  }
  return stacks;
}

bool IsFromAPackage(const std::string& path) {
  return (path.starts_with("/usr/") && !path.starts_with("/usr/local/")) ||
         path.starts_with("/lib") || path.starts_with("/bin/") || path.starts_with("/sbin/");
}

}  // namespace

std::string RenderMissingNames(const Snapshot& snapshot) {
  std::map<std::string, bool> lacks_functions;  // By path. The others lack only lines.
  for (const Process& process : snapshot.processes) {
    for (const StackRef& stack : StacksOfFindings(process)) {
      const std::vector<Call> calls = CallsAboveStart(*stack);
      const size_t headline = calls.empty() ? 0 : HeadlinePosition(calls);
      for (size_t i = headline; i < calls.size(); ++i) {
        const Call& call = calls[i];
        if (!call.frame->module || !call.frame->module->path.starts_with('/')) continue;
        const bool is_nameless = call.location->function.empty();
        if (i == headline ? call.location->line == 0
                          : is_nameless && call.role() == FrameRole::kOwn)
          lacks_functions[call.frame->module->path] |= is_nameless;
      }
    }
  }
  std::string text;
  size_t count = 0;
  for (const auto& [path, is_nameless] : lacks_functions) {
    if (++count > kNamelessFilesShown) break;
    absl::StrAppend(&text, is_nameless ? "Names" : "Lines", " are missing for ", Printable(path),
                    IsFromAPackage(path)
                        ? ". Install its -dbgsym or -debuginfo package, or set DEBUGINFOD_URLS.\n"
                        : ". Build it with -g, or pass --debug-dir with its debug file.\n");
  }
  if (count > kNamelessFilesShown) {
    absl::StrAppend(&text, "The same holds for ",
                    FormatCount(lacks_functions.size() - kNamelessFilesShown, "more file"), ".\n");
  }
  return text.empty() ? "" : "\n" + text;
}

}  // namespace mlbpf
