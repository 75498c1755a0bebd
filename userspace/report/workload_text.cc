#include "report/workload_text.h"

#include "absl/strings/str_cat.h"
#include "base/json_text.h"
#include "base/printable.h"

namespace mlbpf {

std::string DescribeWorkload(const Workload& workload) {
  if (!workload.container) return Printable(workload.service());
  const Container& container = *workload.container;
  return Printable(absl::StrCat(
      workload.inner_pid == 0 ? "" : absl::StrCat("pid ", workload.inner_pid, " in "), "container ",
      container.label(), container.pod.empty() ? "" : " of pod ", container.pod_namespace,
      container.pod_namespace.empty() ? "" : "/", container.pod));
}

void AddWorkloadJson(const Process& process, nlohmann::ordered_json& json) {
  const Workload& workload = process.workload;
  json["unit"] = TextOrNull(workload.unit);
  json["user"] = TextOrNull(workload.user);
  json["inner_pid"] = json["container"] = nullptr;
  if (workload.inner_pid != 0 || !workload.user.empty())
    json["inner_pid"] = workload.inner_pid != 0 ? workload.inner_pid : process.key.pid;
  if (!workload.container) return;
  json["container"] = {{"id", workload.container->id},
                       {"name", TextOrNull(workload.container->name)},
                       {"pod", TextOrNull(workload.container->pod)},
                       {"namespace", TextOrNull(workload.container->pod_namespace)}};
}

}  // namespace mlbpf
