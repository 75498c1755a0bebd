#include "proc/host.h"

#include <linux/openat2.h>
#include <sched.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "absl/strings/ascii.h"
#include "base/fd.h"

namespace mlbpf {
namespace {

constexpr size_t kLargestHostFile = 8 << 20;

// It is false where that cannot be told.
bool HostHasAnother(const std::string& kind) {
  const absl::StatusOr<std::string> theirs = ProcessDir(1).ReadLink("ns/" + kind);
  return theirs.ok() && *theirs != ProcessDir(getpid()).ReadLink("ns/" + kind).value_or("");
}

}  // namespace

absl::StatusOr<std::string> ReadFileOf(const ProcessDir& process, const std::string& path,
                                       size_t limit) {
  ASSIGN_OR_RETURN(const Fd root, OpenFile(process.Path("root"), O_PATH));
  open_how how = {.flags = O_PATH | O_CLOEXEC, .resolve = RESOLVE_IN_ROOT | RESOLVE_NO_MAGICLINKS};
  const Fd found(
      static_cast<int>(syscall(SYS_openat2, root.get(), path.c_str(), &how, sizeof how)));
  struct stat file {};
  if (fstat(found.get(), &file) != 0 || !S_ISREG(file.st_mode) || file.st_size == 0)
    return absl::NotFoundError(path + " is not a file with contents");
  ASSIGN_OR_RETURN(const Fd opened, OpenFile(PathOfFd(found.get()), O_RDONLY | O_NONBLOCK));
  return ReadAll(opened.get(), limit);
}

absl::StatusOr<std::string> ReadHostFile(const std::string& path, const std::string& proc) {
  const bool may_look = OpenFile(ProcessDir(1, proc).Path("root"), O_PATH).ok();
  return ReadFileOf(ProcessDir(may_look ? 1 : getpid(), proc), path, kLargestHostFile);
}

std::string HostName() {
  utsname own = {};
  uname(&own);
  if (!HostHasAnother("uts")) return own.nodename;
  const std::string name = ReadHostFile("/etc/hostname").value_or(own.nodename);
  return std::string(absl::StripAsciiWhitespace(name.substr(0, name.find('\n'))));
}

void JoinHostCgroups() {
  if (!HostHasAnother("cgroup")) return;
  setns(OpenFile(ProcessDir(1).Path("ns/cgroup"), O_RDONLY).value_or(Fd()).get(), CLONE_NEWCGROUP);
}

std::string CgroupMount() {
  const std::string hosts = ProcessDir(1).Path("root/sys/fs/cgroup");
  return !HostHasAnother("cgroup") && OpenFile(hosts, O_PATH).ok() ? hosts : "/sys/fs/cgroup";
}

}  // namespace mlbpf
