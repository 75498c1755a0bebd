// Real Docker, Podman and containerd. Each runs the image of guest/forgetful as the user clerk.
#include <regex>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "tests/vm/guest.h"

namespace mlbpf::test {
namespace {

using ::testing::HasSubstr;
using Containers = InGuest;

// The capabilities of the DaemonSet, each led by the option.
Command CapabilitiesOfManifest(const std::string& option) {
  const std::string manifest = ReadFile("/usr/share/mlbpf/kubernetes/mlbpf.yaml").value();
  std::smatch list;
  std::regex_search(manifest, list, std::regex(R"(add: \[(.*)\])"));
  Command options;
  for (const absl::string_view name : absl::StrSplit(list.str(1), ", "))
    options.push_back(absl::StrCat(option, name));
  return options;
}

Json InspectedContainer(const Command& mlbpf, const Command& choice) {
  const Outcome outcome = Execute(mlbpf + Command{"inspect", "--json", "-"} + choice);
  EXPECT_EQ(outcome.status, 23) << outcome.err;
  const Json json = Json::parse(outcome.out);
  EXPECT_EQ(json["host"], RunTool({"uname", "-n"}).at(0));
  EXPECT_EQ(json["processes"].size(), 1);
  const Json& process = json["processes"].at(0);
  EXPECT_EQ(process["command"], "forgetful");
  EXPECT_EQ(process["inner_pid"], 1);
  return process;
}

// The service's report on the running process of that container, once it has that text.
Json AwaitInContainer(const Command& mlbpf, const std::string& name, const std::string& text) {
  Json found;
  AwaitSlowly(text + " in the container " + name, [&] {
    const Outcome outcome = Execute(mlbpf + Command{"report", "--json", "-"});
    const Json report = outcome.out.empty() ? Json() : Json::parse(outcome.out);
    for (const Json& process : report.contains("processes") ? report["processes"] : Json()) {
      if (process["container"].is_object() && process["container"]["name"] == name &&
          process["ended"] == false && process.dump().find(text) != std::string::npos) {
        found = process;
      }
    }
    if (found.is_null()) sleep(3);
    return !found.is_null();
  });
  return found;
}

TEST_F(Containers, InspectFindsThoseOfDockerAndPodmanByName) {
  Write("/etc/hostname", "guest\n");
  Write("/proc/sys/kernel/hostname", "guest");
  for (const std::string runtime : {"podman", "docker"}) {
    const std::string name = "of-" + runtime;
    RunTool({runtime, "import", "/images/leaker.tar", "leaker"});
    const std::string id = RunTool({runtime, "run", "--detach", "--name", name, "--network=none",
                                    "--memory=64m", "--user=clerk", "leaker", "/forgetful"})
                               .at(0);
    AwaitSlowly("its loss", [&] { return !Execute({runtime, "logs", name}).out.empty(); });
    const Json process = InspectedContainer({Mlbpf()}, {"--container", name});
    EXPECT_EQ(process["container"]["id"], id);
    EXPECT_EQ(process["user"], "clerk");
  }
  RunTool({"podman", "kill", "of-podman"});
}

TEST_F(Containers, FromItsOwnImageItSeesTheMachineOrSaysWhatToAdd) {
  RunTool({"docker", "load", "--input", "/images/mlbpf.oci.tar"});
  const Command run = {"docker", "run", "--rm", "--network=none"};
  const Json process = InspectedContainer(run + Command{"--privileged", "--pid=host", kOwnImage},
                                          {"--container", "of-docker"});
  EXPECT_THAT(process["cgroup"].get<std::string>(), ::testing::StartsWith("/system.slice/docker-"));
  EXPECT_THAT(Execute(run + Command{kOwnImage, "doctor"}).out,
              ::testing::AllOf(HasSubstr("--cap-add SYS_ADMIN --cap-add SYS_PTRACE"),
                               HasSubstr("--pid=host")));
}

TEST_F(Containers, TheServiceNamesTheLineAndTheTimeLeftAndFollowsARestart) {
  Write("/run/config", "include = [\"container:of-docker\"]\ninterval = \"2s\"\n");
  Child service({Mlbpf(), "--all-pids", "--config", "/run/config"});
  const Json first = AwaitInContainer({Mlbpf()}, "of-docker", R"("limit":"cgroup")");
  // It loses at most 80 KB a second, and may have 64 MiB.
  EXPECT_GT(first["growth"]["seconds_left"], 400);
  EXPECT_LT(first["growth"]["seconds_left"], 8000);
  service.AwaitOutput(LeakingLineInImage());
  service.AwaitOutput("pid 1 in container of-docker): LEAK");
  RunTool({"docker", "restart", "--time=0", "of-docker"});
  const std::string pid =
      RunTool({"docker", "inspect", "--format={{.State.Pid}}", "of-docker"}).at(0);
  service.AwaitOutput("(pid " + pid + ", pid 1 in container of-docker): LEAK");
  RunTool({"docker", "kill", "of-docker"});
}

// containerd's plugin for Kubernetes gives a container these annotations.
TEST_F(Containers, UnderContainerdTheDaemonSetsPrivilegesAreEnough) {
  const Command ctr = {"ctr", "--namespace=k8s.io"};
  Child leaker(ctr + Command{"run", "--rootfs",
                             "--annotation=io.kubernetes.cri.container-name=billing",
                             "--annotation=io.kubernetes.cri.sandbox-name=billing-7d9",
                             "--annotation=io.kubernetes.cri.sandbox-namespace=shop",
                             "/images/leaker", std::string(64, 'b'), "/forgetful"});
  leaker.AwaitStep();
  EXPECT_EQ(InspectedContainer({Mlbpf()}, {"--pod", "shop/billing-7d9"})["container"]["name"],
            "billing");

  RunTool(ctr + Command{"images", "import", "--snapshotter=native", "/images/mlbpf.oci.tar"});
  RunTool({"sh", "-c", "rm -rf /var/lib/mlbpf /run/mlbpf && mkdir /var/lib/mlbpf /run/mlbpf"});
  Command run = ctr + Command{"run",       "--snapshotter=native", "--with-ns=pid:/proc/1/ns/pid",
                              "--seccomp", "--read-only",          "--memory-limit=1073741824"} +
                CapabilitiesOfManifest("--cap-add=CAP_");
  for (const char* name : {"AUDIT_WRITE", "CHOWN", "DAC_OVERRIDE", "FSETID", "MKNOD",
                           "NET_BIND_SERVICE", "NET_RAW", "SETFCAP", "SETPCAP", "SYS_CHROOT"}) {
    run.push_back(absl::StrCat("--cap-drop=CAP_", name));
  }
  for (const char* folder : {"/var/lib/mlbpf", "/run/mlbpf"})
    run.push_back(absl::StrCat("--mount=type=bind,options=rbind:rw,src=", folder, ",dst=", folder));
  Child pod(run + Command{kOwnImage, "mlbpf", "/usr/bin/mlbpf", "--all-pids", "--include",
                          "pod:billing-7d9", "--interval", "2s"});
  pod.AwaitOutput(LeakingLineInImage());
  pod.AwaitOutput("container billing of pod shop/billing-7d9): LEAK");
  EXPECT_THAT(pod.err(), ::testing::Not(HasSubstr("walks alone")));
  AwaitInContainer({Mlbpf()}, "billing", R"("scanned":true)");
}

}  // namespace
}  // namespace mlbpf::test
