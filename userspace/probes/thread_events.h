// One perf event for all threads of a process.
#pragma once

#include <linux/perf_event.h>
#include <sys/types.h>

#include <vector>

#include "absl/functional/function_ref.h"
#include "base/fd.h"
#include "base/status.h"

namespace mlbpf {

// Opens the event on each thread, and has new threads inherit it until an exec. `attach` is given
// each, with its thread, and returns what is to be kept. errno says why an event is not valid.
absl::StatusOr<std::vector<Fd>> OpenOnEveryThread(
    pid_t pid, perf_event_attr& settings,
    absl::FunctionRef<absl::StatusOr<Fd>(Fd event, pid_t thread)> attach);

}  // namespace mlbpf
