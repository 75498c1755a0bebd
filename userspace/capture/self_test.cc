#include "capture/self_test.h"

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <thread>

#include "capture/bpf_support.h"
#include "proc/maps.h"
#include "skeletons/selftest.skel.h"

namespace mlbpf {
namespace {

// What the program adds to its counter for each kind of hit.
constexpr uint32_t kEntryHit = 1;
constexpr uint32_t kReturnHit = 100;

[[gnu::noinline]] void EntryTarget() { asm volatile("nop"); }
[[gnu::noinline]] void ReturnTarget() { asm volatile("nop; nop"); }

void AllowOnlyExit() {
  sock_filter rules[] = {
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr)),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_exit_group, 0, 1),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS),
  };
  const sock_fprog program = {std::size(rules), rules};
  prctl(PR_SET_DUMPABLE, 0);
  prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
  prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program);
}

[[noreturn]] void RunSubject(int go) {
  char ignored = 0;
  if (read(go, &ignored, 1) != 0) _exit(1);
  EntryTarget();
  std::thread(EntryTarget).join();
  AllowOnlyExit();
  ReturnTarget();
  _exit(0);
}

absl::StatusOr<uint64_t> OwnFileOffset(void (*function)()) {
  const auto address = reinterpret_cast<uint64_t>(function);
  ASSIGN_OR_RETURN(const std::vector<Mapping> mappings, ReadMaps(ProcessDir(getpid())));
  for (const Mapping& mapping : mappings) {
    if (mapping.range.Contains(address)) return address - mapping.range.start + mapping.offset;
  }
  return WithHint(absl::FailedPreconditionError("/proc belongs to another PID namespace"),
                  "Mount a new one, as unshare --mount-proc does");
}

}  // namespace

absl::StatusOr<UprobeAbilities> TryUprobes(LinkMethod method, LinkCloser& closer) {
  QuietLibbpf();
  const Skeleton<selftest_bpf> skeleton(selftest_bpf__open(), selftest_bpf__destroy);
  if (!skeleton) return KernelError("cannot open the BPF programs", errno);
  if (method == LinkMethod::kMulti) {
    bpf_program__set_expected_attach_type(skeleton->progs.count_hit,
                                          static_cast<bpf_attach_type>(kUprobeMultiAttachType));
  }
  if (const int error = selftest_bpf__load(skeleton.get())) {
    return KernelError("cannot load BPF programs", -error);
  }
  ASSIGN_OR_RETURN(const Fd self, OpenFile("/proc/self/exe", O_RDONLY));
  ASSIGN_OR_RETURN(const uint64_t entry_offset, OwnFileOffset(EntryTarget));
  ASSIGN_OR_RETURN(const uint64_t return_offset, OwnFileOffset(ReturnTarget));

  int ends[2];
  if (pipe2(ends, O_CLOEXEC) != 0) return ErrnoError("cannot make a pipe");
  const Fd waiting(ends[0]);
  Fd go(ends[1]);
  const pid_t subject = fork();
  if (subject < 0) return ErrnoError("cannot fork");
  if (subject == 0) {
    go.Reset();
    RunSubject(waiting.get());
  }

  const int program = bpf_program__fd(skeleton->progs.count_hit);
  absl::StatusOr<std::vector<Fd>> links =
      MakeLinks({method,
                 subject,
                 self.get(),
                 program,
                 program,
                 {{entry_offset, kEntryHit, false}, {return_offset, kReturnHit, true}}});
  go.Reset();
  int status = 0;
  waitpid(subject, &status, 0);
  if (!links.ok()) {
    return WithHint(WithContext(links.status(), "uprobes do not work here"),
                    absl::IsPermissionDenied(links.status())
                        ? "Run mlbpf as root, for example with sudo"
                        : "See what this kernel lacks with: mlbpf doctor");
  }
  closer.Close(*std::move(links));
  const uint32_t hits = skeleton->bss->hits;
  return UprobeAbilities{hits % kReturnHit == 2 * kEntryHit, status == 0 && hits >= kReturnHit};
}

}  // namespace mlbpf
