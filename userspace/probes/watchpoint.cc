#include "probes/watchpoint.h"

#include <linux/hw_breakpoint.h>
#include <sys/ioctl.h>

#include "absl/strings/str_cat.h"
#include "probes/bpf_support.h"
#include "probes/thread_events.h"

namespace mlbpf {

absl::StatusOr<Watchpoint> Watchpoint::Set(pid_t pid, uint64_t address, int size, int program) {
  const auto attach = [&](Fd event, pid_t thread) -> absl::StatusOr<Fd> {
    if (!event.valid() && errno == ENOSPC) {
      return WithHint(absl::ResourceExhaustedError(
                          absl::StrCat("no debug register is free in thread ", thread)),
                      "A processor has four. End a debugger, or another mlbpf that watches it");
    }
    if (!event.valid() || ioctl(event.get(), PERF_EVENT_IOC_SET_BPF, program) != 0) {
      return KernelError("cannot set a hardware watchpoint", errno);
    }
    return event;
  };
  Watchpoint watchpoint;
  watchpoint.settings_ = {.type = PERF_TYPE_BREAKPOINT,
                          .bp_type = HW_BREAKPOINT_W,
                          .bp_addr = address,
                          .bp_len = static_cast<uint64_t>(size)};
  ASSIGN_OR_RETURN(watchpoint.events_, OpenOnEveryThread(pid, watchpoint.settings_, attach));
  return watchpoint;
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
