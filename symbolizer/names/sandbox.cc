#include "symbolizer/names/sandbox.h"

#include <fcntl.h>
#include <grp.h>
#include <linux/capability.h>
#include <seccomp.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <memory>

namespace mlbpf {
namespace {

constexpr uid_t kNobody = 65534;
// A sanitizer maps terabytes, and makes system calls of its own.
#ifdef MLBPF_SANITIZED
constexpr bool kIsSanitized = true;
#else
constexpr bool kIsSanitized = false;
#endif

absl::Status SetLimit(int resource, rlim_t value) {
  rlimit limit = {};
  getrlimit(resource, &limit);
  limit.rlim_cur = limit.rlim_max = std::min(value, limit.rlim_max);
  return setrlimit(resource, &limit) == 0 ? absl::OkStatus() : ErrnoError("cannot set a limit");
}

absl::Status DropPrivileges() {
  if (geteuid() == 0 && (setgroups(0, nullptr) != 0 || setresgid(kNobody, kNobody, kNobody) != 0 ||
                         setresuid(kNobody, kNobody, kNobody) != 0)) {
    return ErrnoError("cannot become the user nobody");
  }
  // Another user may have been given capabilities.
  __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
  __user_cap_data_struct none[_LINUX_CAPABILITY_U32S_3] = {};
  if (syscall(SYS_capset, &header, none) != 0) return ErrnoError("cannot drop capabilities");
  // Other processes of the same user must not read the files that pass through here.
  prctl(PR_SET_DUMPABLE, 0);
  return absl::OkStatus();
}

// Other calls fail rather than kill: libbfd and libdw try to open debug files, and do without.
absl::Status FilterSystemCalls() {
  const std::unique_ptr<void, decltype(&seccomp_release)> filter(
      seccomp_init(SCMP_ACT_ERRNO(EPERM)), seccomp_release);
  int error = 0;
  const auto allow = [&](int call, std::initializer_list<scmp_arg_cmp> conditions = {}) {
    if (error != 0) return;
    error = seccomp_rule_add_array(filter.get(), SCMP_ACT_ALLOW, call, conditions.size(),
                                   conditions.begin());
  };
  for (const int call :
       {SCMP_SYS(brk), SCMP_SYS(clock_gettime), SCMP_SYS(close), SCMP_SYS(exit_group),
        SCMP_SYS(fstat), SCMP_SYS(futex), SCMP_SYS(madvise), SCMP_SYS(mremap), SCMP_SYS(munmap),
        SCMP_SYS(poll), SCMP_SYS(ppoll), SCMP_SYS(pread64), SCMP_SYS(recvmsg),
        SCMP_SYS(restart_syscall), SCMP_SYS(sendmsg)}) {
    allow(call);
  }
  allow(SCMP_SYS(mmap),
        {{2, SCMP_CMP_MASKED_EQ, PROT_EXEC, 0}, {3, SCMP_CMP_MASKED_EQ, MAP_SHARED, 0}});
  allow(SCMP_SYS(mprotect), {{2, SCMP_CMP_MASKED_EQ, PROT_EXEC, 0}});
  allow(SCMP_SYS(fcntl), {{1, SCMP_CMP_EQ, F_GETFD}});
  // This is how glibc makes fstat.
  allow(SCMP_SYS(newfstatat), {{3, SCMP_CMP_EQ, AT_EMPTY_PATH}});
  if (error == 0) error = seccomp_load(filter.get());
  return error == 0 ? absl::OkStatus() : ErrnoError("cannot load a seccomp filter", -error);
}

}  // namespace

absl::Status EnterSandbox(uint64_t memory_limit) {
  // Unlike the limit on address space, this one does not count files that are mapped to be read.
  RETURN_IF_ERROR(SetLimit(RLIMIT_DATA, kIsSanitized ? RLIM_INFINITY : memory_limit));
  RETURN_IF_ERROR(SetLimit(RLIMIT_CORE, 0));
  RETURN_IF_ERROR(DropPrivileges());
  // A change of user clears this. If the parent is gone already, so is its end of the socket.
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  return kIsSanitized ? absl::OkStatus() : FilterSystemCalls();
}

}  // namespace mlbpf
