#include "proc/selection.h"

#include <algorithm>
#include <filesystem>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "base/status.h"
#include "proc/workload.h"

namespace mlbpf {
namespace {

std::string UnitName(const std::string& unit) {
  for (const char* suffix : {".service", ".scope", ".slice", ".socket", ".mount", ".swap"}) {
    if (unit.ends_with(suffix)) return unit;
  }
  return unit + ".service";
}

// With a slash at each end.
std::string CgroupFolder(absl::string_view path) {
  absl::ConsumePrefix(&path, "/sys/fs/cgroup");
  return (std::filesystem::path(absl::StrCat("/", path, "/"))).lexically_normal();
}

bool HasName(const ProcessDir& process, const std::string& name) {
  const std::string exe(absl::StripSuffix(process.ReadLink("exe").value_or(""), " (deleted)"));
  return process.Read("comm").value_or("") == name + "\n" ||
         (!exe.empty() && (exe == name || std::filesystem::path(exe).filename() == name));
}

bool IsInContainer(const Selection& selection, const ProcessDir& process) {
  constexpr size_t kShortestId = 6;
  if (selection.containers.empty() && selection.pods.empty()) return false;
  const std::optional<Container> own = ReadContainer(process);
  const auto is_container = [&](const std::string& name) {
    return name == own->name || (name.size() >= kShortestId && own->id.starts_with(name));
  };
  const auto is_pod = [&](const std::string& name) {
    return name == own->pod || name == own->pod_namespace + "/" + own->pod;
  };
  return own && (std::ranges::any_of(selection.containers, is_container) ||
                 std::ranges::any_of(selection.pods, is_pod));
}

}  // namespace

bool Selection::Matches(const ProcessDir& process) const {
  if (all || std::ranges::any_of(names, [&](const auto& name) { return HasName(process, name); })) {
    return true;
  }
  if (IsInContainer(*this, process)) return true;
  if (units.empty() && cgroups.empty()) return false;
  const std::string memberships = process.Read("cgroup").value_or("");
  for (absl::string_view line : absl::StrSplit(memberships, '\n', absl::SkipEmpty())) {
    const std::vector<absl::string_view> fields = absl::StrSplit(line, absl::MaxSplits(':', 2));
    const std::string own = CgroupFolder(fields.back());
    for (const std::string& unit : units) {
      if (absl::StrContains(own, "/" + UnitName(unit) + "/")) return true;
    }
    for (const std::string& cgroup : cgroups) {
      if (own.starts_with(CgroupFolder(cgroup))) return true;
    }
  }
  return false;
}

std::string Selection::Describe() const {
  std::vector<std::string> parts;
  for (const std::string& name : names) parts.push_back("the name " + name);
  for (const std::string& unit : units) parts.push_back("the unit " + UnitName(unit));
  for (const std::string& cgroup : cgroups) parts.push_back("the cgroup " + cgroup);
  for (const std::string& container : containers) parts.push_back("the container " + container);
  for (const std::string& pod : pods) parts.push_back("the pod " + pod);
  return absl::StrJoin(parts, " or ");
}

absl::Status Selection::CheckMayBeEmpty() const {
  if (wait || all) return absl::OkStatus();
  return WithHint(absl::NotFoundError("no process has " + Describe()),
                  "To wait for one, add --wait");
}

}  // namespace mlbpf
