#include "probes/bpf_support.h"

#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include <cstdlib>

#include "arch/processor.h"

namespace mlbpf {

void QuietLibbpf() {
  if (std::getenv("MLBPF_DEBUG") == nullptr) libbpf_set_print(nullptr);
}

absl::Status KernelError(std::string_view what, int error) {
  if (error == EPERM) {
    return WithHint(ErrnoError(std::string(what) + " without privilege", error),
                    "Run mlbpf as root, for example with sudo");
  }
  return WithHint({absl::StatusCode::kFailedPrecondition, ErrnoError(what, error).message()},
                  "See what this kernel lacks with: mlbpf doctor");
}

bool HasKernelTypes() { return !kOnMips && access("/sys/kernel/btf/vmlinux", R_OK) == 0; }

absl::StatusOr<PidNamespace> OwnPidNamespace() {
  constexpr uint64_t kFirstNamespaceInode = 0xeffffffc;  // PROC_PID_INIT_INO
  constexpr int kKernelMinorBits = 20;
  struct stat link {};
  if (stat("/proc/self/ns/pid", &link) != 0) {
    return WithHint(ErrnoError("cannot read /proc/self/ns/pid"),
                    "mlbpf needs the /proc of its own PID namespace");
  }
  return PidNamespace{uint64_t{major(link.st_dev)} << kKernelMinorBits | minor(link.st_dev),
                      link.st_ino, link.st_ino == kFirstNamespaceInode};
}

}  // namespace mlbpf
