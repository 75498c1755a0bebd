#include "probes/thread_events.h"

#include <sys/syscall.h>
#include <sys/types.h>
#include <unistd.h>

#include <algorithm>
#include <utility>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/strings/str_cat.h"
#include "base/fd.h"
#include "base/status.h"
#include "proc/process_dir.h"

namespace mlbpf {

absl::StatusOr<std::vector<Fd>> OpenOnEveryThread(
    pid_t pid, perf_event_attr& settings,
    absl::FunctionRef<absl::StatusOr<Fd>(Fd event, pid_t thread)> attach) {
  constexpr int kAttempts = 100;
  if (pid < 1) return absl::InvalidArgumentError(absl::StrCat("will not watch pid ", pid));
  settings.size = sizeof settings;
  settings.sample_period = 1;
  settings.inherit = settings.inherit_thread = settings.remove_on_exec = true;
  settings.exclude_kernel = settings.exclude_hv = true;
  // A thread that starts meanwhile may or may not have inherited the event, and a second one would
  // tell everything twice. So it is all done again.
  for (int attempt = 0; attempt < kAttempts; ++attempt) {
    std::vector<Fd> events;
    ASSIGN_OR_RETURN(std::vector<int> before, ProcessDir(pid).List("task"));
    for (const pid_t thread : before) {
      Fd event(static_cast<int>(
          syscall(SYS_perf_event_open, &settings, thread, -1, -1, PERF_FLAG_FD_CLOEXEC)));
      if (!event.valid() && errno == ESRCH) continue;
      ASSIGN_OR_RETURN(Fd kept, attach(std::move(event), thread));
      events.push_back(std::move(kept));
    }
    ASSIGN_OR_RETURN(std::vector<int> after, ProcessDir(pid).List("task"));
    std::ranges::sort(before);
    std::ranges::sort(after);
    if (std::ranges::includes(before, after)) return events;
  }
  return absl::UnavailableError("it starts threads too quickly for all of them to be watched");
}

}  // namespace mlbpf
