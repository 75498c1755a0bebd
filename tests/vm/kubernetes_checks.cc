// The steps of docs/containers.md, in a cluster of one node with a real API server and kubelet.
#include <iostream>
#include <stdexcept>

#include "absl/strings/str_cat.h"
#include "base/clock.h"
#include "tests/vm/guest.h"

namespace mlbpf::test::kubernetes_checks {
namespace {

using ::testing::HasSubstr;
using ::testing::Not;

constexpr char kReadToken[] = "0123456789abcdef0123456789abcdef";

Command Kubectl(const Command& arguments) {
  return Command{"kubectl", "--kubeconfig=/etc/kubernetes/kubeconfig"} + arguments;
}

// The whole cluster shares one emulated processor.
void AwaitInCluster(const std::string& what, const std::function<bool()>& condition) {
  const double start = MonotonicSeconds();
  while (!condition()) {
    if (MonotonicSeconds() - start > 600) throw std::runtime_error("timed out: " + what);
    if (Execute({"systemctl", "is-failed", "kube*", "etcd*"}).status == 0)
      throw std::runtime_error("a part of the cluster has failed");
    sleep(10);
  }
  std::cout << what << " took " << static_cast<int>(MonotonicSeconds() - start) << " s"
            << std::endl;
}

// The only pod of that namespace, or null. curl starts much sooner than kubectl.
Json PodIn(const std::string& space) {
  const Outcome answer = Execute({"curl", "--insecure", "--oauth2-bearer", "guest-token",
                                  "https://127.0.0.1:6443/api/v1/namespaces/" + space + "/pods"});
  Json list = Json::parse(answer.out, nullptr, /*allow_exceptions=*/false);
  return list.is_object() ? list["items"][0] : Json();
}

void AwaitReadyPod(const std::string& space) {
  AwaitInCluster("a ready pod in " + space,
                 [&] { return PodIn(space)["status"]["containerStatuses"][0]["ready"] == true; });
}

std::string LogOf(const std::string& space) {
  return Execute({"sh", "-c", "cat /var/log/pods/" + space + "_*/*/*.log"}).out;
}

class Kubernetes : public InGuest {
 protected:
  void TearDown() override {
    if (!HasFailure() || !HasSystemd()) return;
    for (const char* unit :
         {"kube-apiserver", "kube-controller-manager", "kube-scheduler", "kubelet", "containerd"})
      std::cout << Execute({"journalctl", "-o", "cat", "-n", "20", "-u", unit}).out;
    std::cout << Execute(Kubectl({"get", "events", "--all-namespaces"})).out << LogOf("mlbpf");
  }
};

TEST_F(Kubernetes, TheDaemonSetsPodBecomesReady) {
  Child cluster({"sh", "-c", "start_kubernetes 2>&1; echo status $?"});
  AwaitInCluster("the API server",
                 [&] { return cluster.out().find("status") != std::string::npos; });
  ASSERT_THAT(cluster.out(), HasSubstr("status 0"));
  RunTool(Kubectl({"create", "namespace", "mlbpf"}));
  RunTool(
      Kubectl({"label", "namespace", "mlbpf", "pod-security.kubernetes.io/enforce=privileged"}));
  RunTool(Kubectl({"-n", "mlbpf", "create", "secret", "generic", "mlbpf",
                   "--from-literal=token=" + std::string(64, 'a'),
                   absl::StrCat("--from-literal=read-token=", kReadToken)}));
  RunTool(Kubectl({"apply", "-f", "/usr/share/mlbpf/kubernetes/mlbpf.yaml"}));
  AwaitReadyPod("mlbpf");
  EXPECT_THAT(LogOf("mlbpf"), Not(HasSubstr("walks alone")));
}

TEST_F(Kubernetes, ItNamesTheLineOfALeakingPod) {
  RunTool(Kubectl({"create", "namespace", "shop"}));
  RunTool(Kubectl({"-n", "shop", "run", "billing", "--image=localhost/forgetful:1"}));
  AwaitReadyPod("shop");
  AwaitInCluster("the line", [] {
    const std::string log = LogOf("mlbpf");
    return log.find(LeakingLineInImage()) != log.npos &&
           log.find("container billing of pod shop/billing): LEAK") != log.npos;
  });

  Json pod = PodIn("mlbpf");
  EXPECT_EQ(pod["status"]["containerStatuses"][0]["restartCount"], 0);
  const Outcome report =
      Execute(Kubectl({"-n", "mlbpf", "exec", pod["metadata"]["name"], "--", "mlbpf", "report"}));
  EXPECT_THAT(report.out, HasSubstr("of pod shop/billing")) << report.err;
  EXPECT_THAT(report.out, HasSubstr("forget_order"));

  const std::string metrics =
      absl::StrCat("http://", pod["status"]["podIP"].get<std::string>(), ":7464/metrics");
  EXPECT_THAT(Execute({"curl", "--oauth2-bearer", kReadToken, metrics}).out,
              HasSubstr(R"(pod="billing")"));
  EXPECT_THAT(Execute({"curl", "--fail", metrics}).err, HasSubstr("401"));
}

TEST_F(Kubernetes, KubectlDebugInspectsAPod) {
  RunTool(Kubectl({"debug", "node/guest", "--profile=sysadmin", absl::StrCat("--image=", kOwnImage),
                   "--", "mlbpf", "inspect", "--pod", "shop/billing"}));
  Json ended;
  AwaitInCluster("the inspection", [&] {
    ended = PodIn("default")["status"]["containerStatuses"][0]["state"]["terminated"];
    return !ended.is_null();
  });
  EXPECT_EQ(ended["exitCode"], 23) << LogOf("default");
  EXPECT_THAT(LogOf("default"), HasSubstr("container billing of pod shop/billing"));
}

}  // namespace
}  // namespace mlbpf::test::kubernetes_checks
