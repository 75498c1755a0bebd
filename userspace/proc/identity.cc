#include "proc/identity.h"

#include <unistd.h>

#include <algorithm>
#include <cstdint>
#include <filesystem>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "proc/stat_file.h"
#include "proc/workload.h"

namespace mlbpf {

std::string WholeCommand(const std::string& name, const std::string& exe) {
  constexpr size_t kLongestThreadName = 15;
  const std::string file = std::filesystem::path(exe).filename();
  return name.size() == kLongestThreadName && file.starts_with(name) ? file : name;
}

pid_t ParentOf(pid_t pid) {
  auto status = ProcessDir(pid).Status();
  pid_t parent = 0;
  return status.ok() && absl::SimpleAtoi((*status)["PPid"], &parent) ? parent : 0;
}

bool ReadIdentity(const ProcessDir& thread, Process& process) {
  const absl::StatusOr<std::string> name = ProcessDir(process.key.pid).Read("comm");
  const absl::StatusOr<std::string> exe = thread.ReadLink("exe");
  if (!name.ok() || !exe.ok()) return false;
  process.exe = std::string(absl::StripSuffix(*exe, " (deleted)"));
  process.command = WholeCommand(std::string(absl::StripSuffix(*name, "\n")), process.exe);
  ReadWorkload(thread, process.workload);
  if (process.start_ns == 0) {
    // A process that began in the kernel's first tick must not read as one whose start is unknown.
    const absl::StatusOr<StatFile> stat = ReadStatFile(ProcessDir(process.key.pid));
    if (stat.ok()) process.start_ns = std::max<uint64_t>(stat->StartNanos(), 1);
  }
  return true;
}

absl::Status CheckAttachable(pid_t pid) {
  const std::string name = absl::StrCat("pid ", pid);
  auto status = ProcessDir(pid).Status();
  if (!status.ok()) {
    return WithHint(absl::NotFoundError("no process has " + name), "List processes with: ps -e");
  }
  if (const std::string& process = (*status)["Tgid"]; process != absl::StrCat(pid)) {
    return WithHint(absl::FailedPreconditionError(name + " is a thread of another process"),
                    "Name its process, as in: mlbpf attach " + process);
  }
  if (pid == getpid()) return absl::FailedPreconditionError(name + " is mlbpf itself");
  if (!status->contains("VmSize") && (*status)["Threads"] == "1") {
    return WithHint(absl::FailedPreconditionError(name + ((*status)["State"].starts_with("Z")
                                                              ? " has already exited"
                                                              : " is a kernel thread")),
                    "List processes with: ps -e");
  }
  return absl::OkStatus();
}

bool IsOwnProcess(pid_t pid) { return pid == getpid() || ParentOf(pid) == getpid(); }

}  // namespace mlbpf
