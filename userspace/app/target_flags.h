// Which processes a trace is about, and how it reaches their allocators.
#pragma once

#include "app/command.h"
#include "app/runner.h"
#include "collector/launcher.h"
#include "proc/selection.h"

namespace mlbpf {

// The PIDs of `attach`, --name, --unit, --cgroup and --wait.
void AddSelectionFlags(Flags& flags, Selection* selection, bool for_inspect = false);
absl::Status CheckSelection(const Selection& selection, const std::string& command = "attach");

// --check, --obj and --symbols-prefix.
void AddAllocatorFlags(Flags& flags, ProbeOptions* probes);
void AddDepthFlag(Flags& flags, ProbeOptions* probes);
// --duration, --interval and --no-scan.
void AddScheduleFlags(Flags& flags, Schedule* schedule, bool* no_scan);
void AddReadSwapFlag(Flags& flags, CollectorOptions* collector);
void AddNoInspectFlag(Flags& flags, CollectorOptions* collector);

absl::Status CheckCommand(const std::vector<std::string>& command);
// The command's own failure comes before the status that `report` gives.
absl::StatusOr<int> StatusOfRun(const Launcher& launcher,
                                const std::function<absl::StatusOr<int>()>& report);

}  // namespace mlbpf
