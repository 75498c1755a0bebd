// The child in which a Launcher's command runs. It waits for a sign before it executes that.
#pragma once

#include <sys/types.h>

#include "base/fd.h"
#include "base/status.h"
#include "collector/launch_options.h"
#include "collector/own_process.h"

namespace mlbpf {

struct CommandProcess {
  pid_t pid = 0;
  Fd go;      // Closing it is the sign, so the command also runs if mlbpf is killed.
  Fd errors;  // For ReadStartError.
};

absl::StatusOr<CommandProcess> ForkCommand(const OwnProcess& self, const LaunchOptions& options);

// Says why the command could not be executed. Call it once, after the child has ended.
absl::Status ReadStartError(const Fd& errors, const LaunchOptions& options);

}  // namespace mlbpf
