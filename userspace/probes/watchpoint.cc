#include "probes/watchpoint.h"

#include <linux/hw_breakpoint.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "probes/bpf_support.h"
#include "proc/process_dir.h"

namespace mlbpf {

absl::StatusOr<Watchpoint> Watchpoint::Set(pid_t pid, uint64_t address, int size, int program) {
  constexpr int kAttempts = 100;
  if (pid < 1) return absl::InvalidArgumentError(absl::StrCat("will not watch pid ", pid));
  // A thread that starts meanwhile may or may not have inherited the watchpoint, and a second one
  // would tell each of its writes twice. So it is all done again.
  for (int attempt = 0; attempt < kAttempts; ++attempt) {
    Watchpoint watchpoint;
    watchpoint.settings_ = {.type = PERF_TYPE_BREAKPOINT,
                            .size = sizeof(perf_event_attr),
                            .sample_period = 1,
                            .inherit = true,
                            .exclude_kernel = true,
                            .exclude_hv = true,
                            .inherit_thread = true,
                            .remove_on_exec = true,
                            .bp_type = HW_BREAKPOINT_W,
                            .bp_addr = address,
                            .bp_len = static_cast<uint64_t>(size)};
    ASSIGN_OR_RETURN(std::vector<int> before, ProcessDir(pid).List("task"));
    for (const pid_t thread : before) RETURN_IF_ERROR(watchpoint.AddThread(thread, program));
    ASSIGN_OR_RETURN(std::vector<int> after, ProcessDir(pid).List("task"));
    std::ranges::sort(before);
    std::ranges::sort(after);
    if (std::ranges::includes(before, after)) return watchpoint;
  }
  return absl::UnavailableError("it starts threads too quickly for a watchpoint to be set on all");
}

absl::Status Watchpoint::AddThread(pid_t thread, int program) {
  Fd event(static_cast<int>(
      syscall(SYS_perf_event_open, &settings_, thread, -1, -1, PERF_FLAG_FD_CLOEXEC)));
  if (!event.valid() && errno == ESRCH) return absl::OkStatus();
  if (!event.valid() && errno == ENOSPC) {
    return WithHint(
        absl::ResourceExhaustedError(absl::StrCat("no debug register is free in thread ", thread)),
        "A processor has four. End a debugger, or another mlbpf that watches it");
  }
  if (!event.valid() || ioctl(event.get(), PERF_EVENT_IOC_SET_BPF, program) != 0) {
    return KernelError("cannot set a hardware watchpoint", errno);
  }
  events_.push_back(std::move(event));
  return absl::OkStatus();
}

absl::Status Watchpoint::Move(uint64_t address) {
  settings_.bp_addr = address;
  for (const Fd& event : events_) {
    if (ioctl(event.get(), PERF_EVENT_IOC_MODIFY_ATTRIBUTES, &settings_) != 0) {
      return ErrnoError("cannot move a hardware watchpoint");
    }
  }
  return absl::OkStatus();
}

}  // namespace mlbpf
