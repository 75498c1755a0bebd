#include "app/feature_check.h"

#include <linux/capability.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/utsname.h>
#include <unistd.h>
#include <zlib.h>

#include <cstdlib>
#include <functional>
#include <set>

#include "absl/strings/ascii.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "kernel_config.h"
#include "probes/bpf_register_reader.h"
#include "probes/bpf_support.h"
#include "probes/process_events.h"
#include "probes/self_test.h"
#include "proc/process_dir.h"

namespace mlbpf {
namespace {

// Empty where the kernel does not say.
std::set<std::string> RunningKernelOptions() {
  utsname kernel{};
  uname(&kernel);
  std::set<std::string> options;
  for (const std::string& path :
       {std::string("/proc/config.gz"), std::string("/boot/config-") + kernel.release}) {
    gzFile file = gzopen(path.c_str(), "re");
    for (char line[256]; gzgets(file, line, sizeof line) != nullptr;) {
      options.emplace(absl::StripAsciiWhitespace(line));
    }
    gzclose(file);
  }
  return options;
}

std::vector<std::string> MissingOptions(const std::string& feature) {
  const std::set<std::string> set = RunningKernelOptions();
  std::vector<std::string> missing;
  bool wanted = false;
  for (absl::string_view line : absl::StrSplit(kKernelConfig, '\n')) {
    if (absl::ConsumePrefix(&line, "# feature: ")) {
      wanted = line == feature;
    } else if (wanted && absl::StartsWith(line, "CONFIG_") && !set.contains(std::string(line))) {
      missing.emplace_back(line);
    }
  }
  return missing;
}

bool IsInAContainer() {
  return access("/.dockerenv", F_OK) == 0 || access("/run/.containerenv", F_OK) == 0 ||
         std::getenv("container") != nullptr || std::getenv("KUBERNETES_SERVICE_HOST") != nullptr;
}

// The names lack their "CAP_", as those of a container's runtime do.
absl::Status CheckCapabilities(std::initializer_list<std::pair<int, const char*>> needed) {
  __user_cap_header_struct header = {_LINUX_CAPABILITY_VERSION_3, 0};
  __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3] = {};
  syscall(SYS_capget, &header, sets);
  std::vector<std::string> missing;
  for (const auto& [capability, name] : needed) {
    if (!(sets[CAP_TO_INDEX(capability)].effective & CAP_TO_MASK(capability))) {
      missing.emplace_back(name);
    }
  }
  if (missing.empty()) return absl::OkStatus();
  return WithHint(
      absl::PermissionDeniedError("this process lacks CAP_" + absl::StrJoin(missing, " and CAP_")),
      "Run mlbpf as root, for example with sudo. In a container, add --cap-add " +
          absl::StrJoin(missing, " --cap-add "));
}

// Root that has the capability is refused by a filter or a security module.
absl::Status CheckBpf() {
  const absl::Status tried = TryBpf();
  if (!absl::IsPermissionDenied(tried) || prctl(PR_GET_SECCOMP) <= 0) return tried;
  return WithHint(absl::PermissionDeniedError("a seccomp filter refuses the bpf call"),
                  "In a container, add --security-opt seccomp=unconfined");
}

absl::Status CheckHostProcesses() {
  ASSIGN_OR_RETURN(const PidNamespace own, OwnPidNamespace());
  if (!own.is_first) {
    return WithHint(absl::FailedPreconditionError("this container sees only its own processes"),
                    "Add --pid=host, or in a pod hostPID: true");
  }
  RETURN_IF_ERROR(
      CheckCapabilities({{CAP_DAC_READ_SEARCH, "DAC_READ_SEARCH"}, {CAP_FOWNER, "FOWNER"}}));
  if (OpenFile(ProcessDir(1).Path("root"), O_PATH).ok()) return absl::OkStatus();
  return WithHint(
      absl::PermissionDeniedError("a security module hides them"),
      "Add --security-opt apparmor=unconfined, or with SELinux --security-opt label=disable");
}

absl::Status CheckProcessMemory() {
  const ProcessDir self(getpid());
  for (const char* entry : {"mem", "pagemap", "smaps", "map_files"}) {
    RETURN_IF_ERROR(OpenFile(self.Path(entry), O_RDONLY).status());
  }
  return absl::OkStatus();
}

absl::Status CheckThreadRegisters() {
  ASSIGN_OR_RETURN(const std::unique_ptr<BpfRegisterReader> reader, BpfRegisterReader::Create());
  ASSIGN_OR_RETURN(const std::vector<ThreadState> threads,
                   reader->Read(getpid(), 0, RegisterRefresh::kNothing));
  return threads.empty() ? absl::DataLossError("the kernel listed no thread") : absl::OkStatus();
}

}  // namespace

std::vector<Check> CheckFeatures(ElfReader& reader, bool is_confined, const ProbeOptions& limits) {
  std::vector<Check> checks;
  const auto check = [&](const std::string& feature, bool possible,
                         const std::function<absl::Status()>& attempt) {
    Check& entry = checks.emplace_back(Check{feature});
    entry.result = possible ? attempt() : absl::CancelledError("not tried");
    if (possible && !entry.result.ok()) entry.missing_options = MissingOptions(feature);
    return entry.result.ok();
  };

  const bool privileged = check("privilege", true, [] {
    return CheckCapabilities({{CAP_SYS_ADMIN, "SYS_ADMIN"}, {CAP_SYS_PTRACE, "SYS_PTRACE"}});
  });
  // A container that only checks its own commands does without them.
  if (IsInAContainer() && !check("the host's processes", true, CheckHostProcesses))
    checks.back().is_optional = true;
  const bool has_bpf = check("BPF programs", privileged, CheckBpf);
  LinkCloser closer;
  ProbeOptions options = limits;
  const bool has_uprobes =
      check("uprobes", has_bpf, [&] { return ChooseProbeMethods(options, closer); });
  if (has_uprobes) {
    checks.back().note = options.link_method == LinkMethod::kMulti
                             ? "uprobe_multi"
                             : "perf uprobes, which are slow to take off";
  }
  std::unique_ptr<ProbeMaps> maps;
  const bool has_probes = check("probe programs", has_uprobes, [&]() -> absl::Status {
    ASSIGN_OR_RETURN(maps, ProbeMaps::Load(options));
    return absl::OkStatus();
  });
  check("following processes", has_probes,
        [&] { return ProcessEvents::Start(*maps, ProcessEvents::Scope::kFamilies).status(); });
  if (check("thread registers", has_bpf, CheckThreadRegisters) && !HasKernelTypes()) {
    checks.back().note =
        "only at an exit under `run`; a running process's blocks are at most possibly lost";
  }
  check("process memory", true, CheckProcessMemory);
  check(is_confined ? "confined ELF reader" : "ELF reader", true, [&]() -> absl::Status {
    if (is_confined && geteuid() == 0) {
      RETURN_IF_ERROR(
          CheckCapabilities({{CAP_SETUID, "SETUID"}, {CAP_SETGID, "SETGID"}, {CAP_KILL, "KILL"}}));
    }
    ASSIGN_OR_RETURN(const Fd self, OpenFile("/proc/self/exe", O_RDONLY));
    return reader.Summarize(self.get(), {}).status();
  });
  return checks;
}

}  // namespace mlbpf
