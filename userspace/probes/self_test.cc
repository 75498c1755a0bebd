#include "probes/self_test.h"

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <thread>

#include "arch/processor.h"
#include "base/clock.h"
#include "probes/bpf_support.h"
#include "proc/maps.h"
#include "skeletons/selftest.skel.h"

namespace mlbpf {
namespace {

struct UprobeAbilities {
  // Before Linux 6.10, uprobe_multi's pid filter passed only the main thread.
  bool sees_all_threads = false;
  // From Linux 6.11 to 6.13.2, a return trampoline made a system call that seccomp filters refuse.
  bool trampolines_are_safe = false;
};

// What the program adds to its counter for each kind of hit.
constexpr uint32_t kEntryHit = 1;
constexpr uint32_t kReturnHit = 100;

[[gnu::noinline]] void EntryTarget() { asm volatile("nop"); }
[[gnu::noinline]] void ReturnTarget() { asm volatile("nop; nop"); }

[[gnu::noinline]] void SteppedTarget() {
#ifdef ABI_X86
  asm volatile("cld");
#elif defined(ABI_ARM64)
  asm volatile("mov x16, x16");
#else
  asm volatile("move $3, $3");
#endif
}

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
  const auto address = reinterpret_cast<uintptr_t>(function);
  ASSIGN_OR_RETURN(const std::vector<Mapping> mappings, ReadMaps(ProcessDir(getpid())));
  for (const Mapping& mapping : mappings) {
    if (mapping.range.Contains(address)) return address - mapping.range.start + mapping.offset;
  }
  return WithHint(absl::FailedPreconditionError("/proc belongs to another PID namespace"),
                  "Mount a new one, as unshare --mount-proc does");
}

absl::StatusOr<Skeleton<selftest_bpf>> LoadCounter(LinkMethod method) {
  QuietLibbpf();
  Skeleton<selftest_bpf> skeleton(selftest_bpf__open(), selftest_bpf__destroy);
  if (!skeleton) return KernelError("cannot open the BPF programs", errno);
  if (method == LinkMethod::kMulti) {
    bpf_program__set_expected_attach_type(skeleton->progs.count_hit,
                                          static_cast<bpf_attach_type>(kUprobeMultiAttachType));
  }
  if (const int error = selftest_bpf__load(skeleton.get())) {
    return KernelError("cannot load BPF programs", -error);
  }
  return skeleton;
}

absl::StatusOr<UprobeAbilities> TryUprobes(LinkMethod method, bool with_trampoline,
                                           LinkCloser& closer) {
  ASSIGN_OR_RETURN(const Skeleton<selftest_bpf> skeleton, LoadCounter(method));
  ASSIGN_OR_RETURN(const Fd self, OpenFile("/proc/self/exe", O_RDONLY));
  ASSIGN_OR_RETURN(const uint64_t entry_offset, OwnFileOffset(EntryTarget));
  ASSIGN_OR_RETURN(const uint64_t return_offset, OwnFileOffset(ReturnTarget));

  int ends[2];
  if (pipe2(ends, O_CLOEXEC) != 0) return ErrnoError("cannot make a pipe");
  const Fd waiting(ends[0]);
  Fd go(ends[1]);
  const pid_t child = fork();
  if (child < 0) return ErrnoError("cannot fork");
  if (child == 0) {
    go.Reset();
    RunSubject(waiting.get());
  }

  const int program = bpf_program__fd(skeleton->progs.count_hit);
  LinkRequest request = {method, child, self.get(), program, program, {{entry_offset, kEntryHit}}};
  if (with_trampoline) request.points.push_back({return_offset, kReturnHit, true});
  absl::StatusOr<std::vector<Fd>> links = MakeLinks(request);
  go.Reset();
  int status = 0;
  waitpid(child, &status, 0);
  if (!links.ok()) {
    return WithHint(WithContext(links.status(), "uprobes do not work here"),
                    absl::IsPermissionDenied(links.status())
                        ? "Run mlbpf as root, for example with sudo"
                        : "See what this kernel lacks with: mlbpf doctor");
  }
  closer.Close(*std::move(links));
  const uint32_t hits = skeleton->bss->hits;
  if (hits > 0 && skeleton->bss->first_pc != reinterpret_cast<uintptr_t>(EntryTarget)) {
    return WithHint(absl::FailedPreconditionError("this kernel keeps registers in another layout"),
                    "Use the build for the kernel's own word size");
  }
  return UprobeAbilities{hits % kReturnHit == 2 * kEntryHit, status == 0 && hits >= kReturnHit};
}

}  // namespace

absl::Status TryBpf() {
  QuietLibbpf();
  const int map = bpf_map_create(BPF_MAP_TYPE_RINGBUF, nullptr, 0, 0, getpagesize(), nullptr);
  if (map < 0) return KernelError("cannot use BPF", -map);
  close(map);
  if (libbpf_probe_bpf_helper(BPF_PROG_TYPE_SOCKET_FILTER, BPF_FUNC_loop, nullptr) != 1) {
    return WithHint(absl::FailedPreconditionError("this kernel's BPF has no bpf_loop"),
                    "mlbpf needs Linux 5.17 or later");
  }
  return absl::OkStatus();
}

absl::StatusOr<double> MeasureSteppedTrap(LinkMethod method, LinkCloser& closer) {
  constexpr int kCalls = 100;
  ASSIGN_OR_RETURN(const Skeleton<selftest_bpf> skeleton, LoadCounter(method));
  ASSIGN_OR_RETURN(const Fd self, OpenFile("/proc/self/exe", O_RDONLY));
  ASSIGN_OR_RETURN(const uint64_t offset, OwnFileOffset(SteppedTarget));
  const int program = bpf_program__fd(skeleton->progs.count_hit);
  ASSIGN_OR_RETURN(std::vector<Fd> links,
                   MakeLinks({method, getpid(), self.get(), program, program, {{offset}}}));
  SteppedTarget();  // The first trap maps the page in which instructions are stepped.
  const double start = ThreadCpuSeconds();
  for (int call = 0; call < kCalls; ++call) SteppedTarget();
  const double seconds = ThreadCpuSeconds() - start;
  closer.Close(std::move(links));
  return seconds / kCalls;
}

absl::Status ChooseProbeMethods(ProbeOptions& options, LinkCloser& closer) {
  LinkMethod method = options.link_method.value_or(LinkMethod::kMulti);
  // MIPS has no other way: see mips_probe_slots.h.
  const bool wants_trampolines = options.return_trampolines.value_or(kOnMips);
  absl::StatusOr<UprobeAbilities> abilities = TryUprobes(method, wants_trampolines, closer);
  if (!options.link_method && !(abilities.ok() && abilities->sees_all_threads)) {
    method = LinkMethod::kPerf;
    abilities = TryUprobes(method, wants_trampolines, closer);
  }
  RETURN_IF_ERROR(abilities.status());
  if (!abilities->sees_all_threads) {
    return WithHint(absl::FailedPreconditionError("uprobes miss calls on this kernel"),
                    "See what this kernel lacks with: mlbpf doctor");
  }
  options.link_method = method;
  options.return_trampolines = wants_trampolines && abilities->trampolines_are_safe;
  return absl::OkStatus();
}

}  // namespace mlbpf
