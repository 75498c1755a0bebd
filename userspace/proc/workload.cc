#include "proc/workload.h"

#include <map>
#include <mutex>
#include <sstream>
#include <vector>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "base/clock.h"
#include "proc/containers.h"
#include "proc/host.h"

namespace mlbpf {
namespace {

// The longest of its paths. With version 1, some hierarchies leave every process in their root.
std::string DeepestCgroup(const ProcessDir& process) {
  const std::string text = process.Read("cgroup").value_or("");
  absl::string_view deepest;
  for (const absl::string_view line : absl::StrSplit(text, '\n')) {
    const absl::string_view path = line.substr(std::min(line.find('/'), line.size()));
    if (path.size() > deepest.size()) deepest = path;
  }
  return std::string(deepest);
}

std::optional<Container> ContainerIn(const std::string& cgroup, const std::string& proc) {
  const std::optional<Container> container = ContainerOfCgroup(cgroup, proc);
  if (!container) return std::nullopt;
  const std::optional<Container> around =
      ContainerOfCgroup(DeepestCgroup(ProcessDir(1, proc)), proc);
  return around && around->id == container->id ? std::nullopt : container;
}

// The innermost, since a user or a container may have a systemd of its own.
std::string UnitIn(const std::string& cgroup) {
  std::string unit;
  for (const absl::string_view folder : absl::StrSplit(cgroup, '/')) {
    const std::string name(folder);
    if (name.ends_with(".service") || name.ends_with(".scope")) unit = name;
  }
  return unit;
}

std::string InnerUserId(const ProcessDir& process, uint64_t outer) {
  std::istringstream map(process.Read("uid_map").value_or(""));
  for (uint64_t inside = 0, outside = 0, count = 0; map >> inside >> outside >> count;) {
    if (outer - outside < count) return absl::StrCat(inside + outer - outside);
  }
  return absl::StrCat(outer);
}

// Only files are read, because a directory service may hang, or start after mlbpf does.
std::string UserOf(const ProcessDir& process, uint64_t uid,
                   const std::optional<Container>& container) {
  constexpr size_t kLargestPasswd = 1 << 20;
  static std::mutex mutex;
  static std::map<std::string, std::string> names;
  static absl::Duration hold_until;
  const std::lock_guard lock(mutex);
  if (Uptime() >= hold_until) {
    names.clear();
    hold_until = Uptime() + absl::Minutes(1);
  }
  const auto [entry, is_new] =
      names.try_emplace(absl::StrCat(process.root(), container ? container->id : "", " ", uid));
  if (!is_new) return entry->second;
  const std::string id = container ? InnerUserId(process, uid) : absl::StrCat(uid);
  const absl::StatusOr<std::string> passwd =
      container ? ReadFileOf(process, "/etc/passwd", kLargestPasswd)
                : ReadHostFile("/etc/passwd", process.root());
  const std::string name = UserNameIn(passwd.value_or(""), id);
  return entry->second = !name.empty() ? name : id == "0" ? "root" : id;
}

}  // namespace

std::optional<Container> ReadContainer(const ProcessDir& process) {
  return ContainerIn(DeepestCgroup(process), process.root());
}

void ReadWorkload(const ProcessDir& process, Workload& workload) {
  const std::string cgroup = DeepestCgroup(process);
  auto status = process.Status();
  if (!status.ok()) return;
  workload = {.unit = UnitIn(cgroup), .container = ContainerIn(cgroup, process.root())};
  const std::vector<std::string> users = absl::StrSplit((*status)["Uid"], '\t');
  if (uint64_t effective = 0; users.size() > 1 && absl::SimpleAtoi(users[1], &effective))
    workload.user = UserOf(process, effective, workload.container);
  const std::vector<std::string> pids = absl::StrSplit((*status)["NStgid"], '\t');
  if (pids.size() < 2 || !absl::SimpleAtoi(pids.back(), &workload.inner_pid))
    workload.inner_pid = 0;
}

}  // namespace mlbpf
