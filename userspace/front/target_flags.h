// Which processes a capture is about, and how it reaches their allocators.
#pragma once

#include "front/command.h"
#include "session/launcher.h"
#include "session/selection.h"

namespace mlbpf {

// The PIDs of `attach`, --name, --unit, --cgroup and --wait.
void AddSelectionFlags(Flags& flags, Selection* selection);
absl::Status CheckSelection(const Selection& selection);

// --check, --obj and --symbols-prefix.
void AddAllocatorFlags(Flags& flags, CaptureOptions* capture);
void AddDepthFlag(Flags& flags, CaptureOptions* capture);
// --duration, --interval and --no-scan.
void AddScheduleFlags(Flags& flags, Schedule* schedule, bool* no_scan);
void AddReadSwapFlag(Flags& flags, SessionOptions* session);

absl::Status CheckCommand(const std::vector<std::string>& command);
// The command's own failure comes before the status that `report` gives.
absl::StatusOr<int> StatusOfRun(const Launcher& launcher, const std::vector<std::string>& command,
                                const std::function<absl::StatusOr<int>()>& report);

}  // namespace mlbpf
