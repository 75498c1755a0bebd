#include "proc/workload.h"

#include <sys/stat.h>

#include <filesystem>

#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "proc/selection.h"
#include "tests/support/paths.h"

namespace mlbpf::test::workload_test {
namespace {

using testing::FieldsAre;
using testing::Optional;

const std::string kId = "9f2c41" + std::string(58, 'a');
const std::string kPodSlice =
    "/kubepods.slice/kubepods-burstable.slice/kubepods-burstable-pod1_2.slice";
const std::string kTasks = "/io.containerd.runtime.v2.task/";

// A /proc with pid 1, whose root is the host's, and pid 42.
class Workloads : public testing::Test {
 protected:
  Workloads() {
    Put("1/cgroup", "0::/init.scope\n");
    PutOnHost("/etc/passwd", "root:x:0:0::/root:/bin/sh\nshop:x:1000:1000::/home/shop:/bin/sh\n");
    Put("42/status", "Uid:\t1000\t1000\t1000\t1000\nNStgid:\t42\t7\n");
  }

  void Put(const std::string& path, const std::string& text) {
    std::filesystem::create_directories(std::filesystem::path(proc_ / path).parent_path());
    ASSERT_TRUE(WriteFile(proc_ / path, text).ok());
  }
  void PutOnHost(const std::string& path, const std::string& text) { Put("1/root" + path, text); }

  Workload In(const std::string& cgroup) {
    Put("42/cgroup", "3:cpuset:/\n0::" + cgroup + "\n");
    Workload workload;
    ReadWorkload(process_, workload);
    return workload;
  }

  const TempDir proc_;
  const ProcessDir process_{42, proc_.path()};
};

TEST_F(Workloads, OfAService) {
  EXPECT_THAT(In("/system.slice/billing.service/workers"),
              FieldsAre("billing.service", "shop", 7, testing::Eq(std::nullopt)));
  EXPECT_EQ(In("/user.slice/user-1000.slice/user@1000.service/app.slice/web.service").unit,
            "web.service");
}

TEST_F(Workloads, UnderDockerWithEitherCgroupDriverAndFromAnotherContainer) {
  PutOnHost("/etc/docker/daemon.json", R"({"data-root": "/srv/docker"})");
  PutOnHost("/srv/docker/containers/" + kId + "/config.v2.json",
            R"({"Name": "/billing", "Config": {"Labels": null}})");
  for (const std::string& cgroup :
       {"/system.slice/docker-" + kId + ".scope", "/docker/" + kId, "/../" + kId + "/init.scope"})
    EXPECT_THAT(In(cgroup).container, Optional(FieldsAre(kId, "billing", "", ""))) << cgroup;
}

TEST_F(Workloads, UnderKubernetesWithContainerdOrK3s) {
  PutOnHost("/run/k3s/containerd" + kTasks + "k8s.io/" + kId + "/config.json",
            R"({"annotations": {"io.kubernetes.cri.container-name": "billing",
                                "io.kubernetes.cri.sandbox-name": "billing-7d9",
                                "io.kubernetes.cri.sandbox-namespace": "shop"}})");
  for (const std::string& cgroup :
       {kPodSlice + "/cri-containerd-" + kId + ".scope", "/kubepods/besteffort/pod1-2/" + kId,
        "/system.slice/containerd.service/kubepods-pod1.slice:cri-containerd:" + kId}) {
    EXPECT_THAT(In(cgroup).container, Optional(FieldsAre(kId, "billing", "billing-7d9", "shop")))
        << cgroup;
  }
  for (const char* pod : {"billing-7d9", "shop/billing-7d9"})
    EXPECT_TRUE(Selection{.pods = {pod}}.Matches(process_));
  for (const char* container : {"billing", "9f2c41"})
    EXPECT_TRUE(Selection{.containers = {container}}.Matches(process_));
  const Selection others = {.containers = {"bill", "9f2", "billing-7d9"},
                            .pods = {"billing", "bank/billing-7d9"}};
  EXPECT_FALSE(others.Matches(process_));
}

TEST_F(Workloads, UnderCriO) {
  PutOnHost(
      "/run/containers/storage/overlay-containers/" + kId + "/userdata/config.json",
      R"({"annotations": {"io.kubernetes.container.name": "billing", "io.kubernetes.pod.name": "billing-7d9",
                                "io.kubernetes.pod.namespace": "shop", "io.kubernetes.cri-o.SandboxID": "77"}})");
  EXPECT_THAT(In(kPodSlice + "/crio-" + kId + ".scope/container").container,
              Optional(FieldsAre(kId, "billing", "billing-7d9", "shop")));
  EXPECT_FALSE(In(kPodSlice + "/crio-conmon-" + kId + ".scope").container);
}

TEST_F(Workloads, UnderRootlessPodmanWithTheImagesOwnUser) {
  const std::string store = "/home/shop/.local/share/containers/storage/overlay-containers/";
  PutOnHost(store + kId + "/userdata/config.json", "{}");
  PutOnHost(store + "containers.json",
            R"([7, {"id": "1"}, {"id": ")" + kId + R"(", "names": ["billing"]}])");
  Put("42/uid_map", "        33       1000          1\n");
  Put("42/root/etc/passwd", "www-data:x:33:33::/:/bin/sh\n");
  const Workload workload =
      In("/user.slice/user-1000.slice/user@1000.service/user.slice/libpod-" + kId + ".scope");
  EXPECT_THAT(workload.container, Optional(FieldsAre(kId, "billing", "", "")));
  EXPECT_EQ(workload.user, "www-data");
}

TEST_F(Workloads, ABadStateFileLeavesOnlyTheId) {
  PutOnHost("/var/lib/docker/containers/" + kId + "/config.v2.json", R"({"Name": ["cut)");
  Put("42/root/etc/group", "");
  ASSERT_EQ(mkfifo((proc_ / "42/root/etc/passwd").c_str(), 0600), 0);
  const Workload workload = In("/docker/" + kId);
  EXPECT_THAT(workload.container, Optional(FieldsAre(kId, "", "", "")));
  EXPECT_EQ(workload.user, "1000");
}

TEST_F(Workloads, InsideAContainerNoProcessHasThatOne) {
  Put("1/cgroup", "0::/docker/" + kId + "\n");
  EXPECT_FALSE(In("/docker/" + kId).container);
}

}  // namespace
}  // namespace mlbpf::test::workload_test
