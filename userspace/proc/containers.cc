#include "proc/containers.h"

#include <map>
#include <mutex>
#include <nlohmann/json.hpp>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "base/clock.h"
#include "proc/host.h"

namespace mlbpf {
namespace {

using StateJson = nlohmann::json;

constexpr size_t kLongestContainerName = 253;
constexpr size_t kContainersRemembered = 4096;
// A container can be renamed, and a runtime may write its files after the cgroup is there.
constexpr absl::Duration kNamesHold = absl::Seconds(30);
constexpr absl::Duration kNoNamesHold = absl::Seconds(1);

std::string PasswdField(const std::string& passwd, const std::string& uid, size_t field) {
  for (const absl::string_view line : absl::StrSplit(passwd, '\n')) {
    const std::vector<absl::string_view> fields = absl::StrSplit(line, ':');
    if (fields.size() > std::max<size_t>(field, 2) && fields[2] == uid)
      return std::string(fields[field]);
  }
  return "";
}

// As in "ID", "docker-ID.scope" and "a.slice:cri-containerd:ID". A conmon is outside its container.
std::string ContainerIdIn(absl::string_view folder) {
  constexpr size_t kDigits = 64;
  absl::ConsumeSuffix(&folder, ".scope");
  const absl::string_view id = folder.substr(folder.find_last_of("-:") + 1);
  const bool is_id = id.size() == kDigits && id.find_first_not_of("0123456789abcdef") == id.npos;
  return is_id && !absl::StrContains(folder, "conmon") ? std::string(id) : "";
}

const StateJson& MemberOf(const StateJson& json, const char* key) {
  static const StateJson kNothing;
  return json.contains(key) ? json[key] : kNothing;
}

// The first of those members that is a text.
std::string FirstText(const StateJson& json, std::initializer_list<const char*> keys,
                      size_t longest = kLongestContainerName) {
  for (const char* key : keys) {
    const StateJson& member = MemberOf(json, key);
    if (member.is_string()) return member.get<std::string>().substr(0, longest);
  }
  return "";
}

// The keys are those of Kubernetes, containerd, nerdctl and Podman.
void TakeLabels(const StateJson& labels, Container& container) {
  const std::string name = FirstText(
      labels, {"io.kubernetes.container.name", "io.kubernetes.cri.container-name", "nerdctl/name"});
  if (!name.empty()) container.name = name;
  container.pod = FirstText(labels, {"io.kubernetes.pod.name", "io.kubernetes.cri.sandbox-name",
                                     "io.kubernetes.cri-o.SandboxID"});
  container.pod_namespace =
      FirstText(labels, {"io.kubernetes.pod.namespace", "io.kubernetes.cri.sandbox-namespace"});
}

class RuntimeFiles {
 public:
  // A rootless runtime keeps its files in the home of the user whose slice has the cgroup.
  RuntimeFiles(const std::string& cgroup, std::string proc) : proc_(std::move(proc)) {
    absl::string_view user = cgroup;
    if (!absl::ConsumePrefix(&user, "/user.slice/user-")) return;
    const std::string home = PasswdField(ReadHostFile("/etc/passwd", proc_).value_or(""),
                                         std::string(user.substr(0, user.find('.'))), 5);
    if (!home.empty()) user_data_ = home + "/.local/share";
  }

  bool ReadDocker(Container& container) const {
    for (const std::string& root : {FirstText(Read("/etc/docker/daemon.json"), {"data-root"}, 4096),
                                    std::string("/var/lib/docker"), user_data_ + "/docker",
                                    std::string("/var/snap/docker/common/var-lib-docker")}) {
      const StateJson config = Read(root + "/containers/" + container.id + "/config.v2.json");
      if (!config.is_object()) continue;
      container.name = std::string(absl::StripPrefix(FirstText(config, {"Name"}), "/"));
      TakeLabels(MemberOf(MemberOf(config, "Config"), "Labels"), container);
      return true;
    }
    return false;
  }

  bool ReadContainerd(const std::string& space, Container& container) const {
    for (const char* state : {"/run/containerd", "/run/k3s/containerd", "/run/k0s/containerd",
                              "/var/snap/microk8s/common/run/containerd"}) {
      const StateJson config = Read(absl::StrCat(state, "/io.containerd.runtime.v2.task/", space,
                                                 "/", container.id, "/config.json"));
      if (!config.is_object()) continue;
      TakeLabels(MemberOf(config, "annotations"), container);
      return true;
    }
    return false;
  }

  // CRI-O and Podman share this store.
  bool ReadContainersStorage(Container& container) const {
    for (const std::string& root :
         {std::string("/run/containers/storage"), ConfiguredStorage(),
          std::string("/var/lib/containers/storage"), user_data_ + "/containers/storage"}) {
      for (const char* driver : {"overlay", "vfs", "btrfs", "zfs"}) {
        const std::string folder = absl::StrCat(root, "/", driver, "-containers/");
        const StateJson config = Read(folder + container.id + "/userdata/config.json");
        if (!config.is_object()) continue;
        container.name = NameInStore(folder, container.id);
        TakeLabels(MemberOf(config, "annotations"), container);
        if (!container.name.empty()) return true;
      }
    }
    return false;
  }

 private:
  StateJson Read(const std::string& path) const {
    return StateJson::parse(ReadHostFile(path, proc_).value_or(""), nullptr,
                            /*allow_exceptions=*/false);
  }

  std::string ConfiguredStorage() const {
    const std::string config = ReadHostFile("/etc/containers/storage.conf", proc_).value_or("");
    for (const absl::string_view line : absl::StrSplit(config, '\n')) {
      const std::vector<absl::string_view> parts = absl::StrSplit(line, '"');
      if (parts.size() > 2 && absl::StartsWith(absl::StripAsciiWhitespace(line), "graphroot"))
        return std::string(parts[1]);
    }
    return "";
  }

  std::string NameInStore(const std::string& folder, const std::string& id) const {
    for (const char* list : {"containers.json", "volatile-containers.json"}) {
      const StateJson entries = Read(folder + list);
      for (size_t i = 0; entries.is_array() && i < entries.size(); ++i) {
        const StateJson& names = MemberOf(entries[i], "names");
        if (FirstText(entries[i], {"id"}) == id && names.is_array() && !names.empty() &&
            names[0].is_string()) {
          return names[0].get<std::string>().substr(0, kLongestContainerName);
        }
      }
    }
    return "";
  }

  const std::string proc_;
  std::string user_data_;
};

std::optional<Container> LookUpContainer(const std::string& cgroup, const std::string& proc) {
  const std::vector<std::string> folders = absl::StrSplit(cgroup, '/', absl::SkipEmpty());
  Container container;
  // Only the outermost runtime has its files on the host.
  for (size_t i = 0; i < folders.size() && container.id.empty(); ++i)
    container.id = ContainerIdIn(folders[i]);
  // containerd's own clients put a container in /NAMESPACE/ID, and may give any name for an id.
  const bool may_be_plain = folders.size() >= 2 && !folders[0].ends_with(".slice");
  if (container.id.empty() && !may_be_plain) return std::nullopt;
  const RuntimeFiles files(cgroup, proc);
  if (container.id.empty()) {
    container.name = container.id = folders[1];
    return files.ReadContainerd(folders[0], container) ? std::optional(container) : std::nullopt;
  }
  if (files.ReadDocker(container)) return container;
  for (const std::string& space : {std::string("k8s.io"), std::string("default"), folders[0]}) {
    if (files.ReadContainerd(space, container)) return container;
  }
  files.ReadContainersStorage(container);
  return container;
}

}  // namespace

std::optional<Container> ContainerOfCgroup(const std::string& cgroup, const std::string& proc) {
  static std::mutex mutex;
  static std::map<std::string, std::pair<absl::Duration, std::optional<Container>>> known;
  const std::lock_guard lock(mutex);
  if (known.size() == kContainersRemembered) known.clear();
  auto& [holds_until, container] = known[proc + cgroup];
  if (Uptime() < holds_until) return container;
  container = LookUpContainer(cgroup, proc);
  holds_until = Uptime() + (container && !container->name.empty() ? kNamesHold : kNoNamesHold);
  return container;
}

std::string UserNameIn(const std::string& passwd, const std::string& uid) {
  return PasswdField(passwd, uid, 0).substr(0, kLongestContainerName);
}

}  // namespace mlbpf
