#include "app/target_flags.h"

#include <algorithm>

#include "collector/attacher.h"
#include "proc/identity.h"

namespace mlbpf {

void AddSelectionFlags(Flags& flags, Selection* selection, bool for_inspect) {
  const std::string verb = for_inspect ? "Inspect" : "Trace";
  flags.Arguments(
      "PID", for_inspect ? "Processes to inspect" : "Processes to trace, with their descendants", 0,
      INT32_MAX, [selection](const std::string& text) -> absl::Status {
        ASSIGN_OR_RETURN(const int64_t pid, Flags::ParseInteger(text, 1, INT32_MAX));
        selection->pids.push_back(static_cast<pid_t>(pid));
        return absl::OkStatus();
      });
  flags.Texts("--name", "NAME", verb + " the processes of this name", &selection->names);
  flags.Texts("--unit", "UNIT", verb + " the processes of this systemd unit", &selection->units);
  flags.Texts("--cgroup", "PATH", verb + " the processes in this cgroup", &selection->cgroups);
  flags.Texts("--container", "NAME", verb + " the processes of the container with this name or id",
              &selection->containers);
  flags.Texts("--pod", "NAME", verb + " the processes of this pod, or of NAMESPACE/NAME",
              &selection->pods);
  flags.Switch("--wait", "Wait for such a process if there is none yet", &selection->wait);
}

absl::Status CheckSelection(const Selection& selection, const std::string& command) {
  if (!selection.IsOpen() && (selection.pids.empty() || selection.wait)) {
    return WithHint(
        absl::InvalidArgumentError(
            selection.wait ? "--wait needs --name, --unit or --cgroup, or --container or --pod"
                           : command + " needs a process"),
        "For example: mlbpf " + command + " 4242, or mlbpf " + command + " --name nginx");
  }
  for (const auto* words : {&selection.names, &selection.units, &selection.cgroups,
                            &selection.containers, &selection.pods}) {
    if (std::ranges::count(*words, std::string()) > 0) {
      return absl::InvalidArgumentError(
          "--name, --unit, --cgroup, --container and --pod cannot be empty");
    }
  }
  for (const pid_t pid : selection.pids) RETURN_IF_ERROR(CheckAttachable(pid));
  return absl::OkStatus();
}

void AddAllocatorFlags(Flags& flags, ProbeOptions* probes) {
  flags.Choice("--check", "Also look for writes past the end of a block", {{"overflow", true}},
               &probes->checks_overflows);
  flags.Text("--obj", "FILE", "Probe only the allocator in this library or executable",
             &probes->object);
  flags.Text("--symbols-prefix", "PREFIX", "The allocator's names start so, as in je_",
             &probes->symbols_prefix);
}

void AddDepthFlag(Flags& flags, ProbeOptions* probes) {
  flags.Integer("--depth", "Frames in a stack (128)", 1, kMaxStackDepth, &probes->depth);
}

void AddScheduleFlags(Flags& flags, Schedule* schedule, bool* no_scan) {
  flags.Duration("--duration", "Stop after this long", &schedule->duration);
  flags.Duration("--interval", "Take a snapshot this often", &schedule->interval);
  flags.Switch("--no-scan", "Do not prove losses; list what is unfreed", no_scan);
}

void AddReadSwapFlag(Flags& flags, CollectorOptions* collector) {
  flags.Switch("--read-swap", "Let scans read swapped pages back in", &collector->read_swap);
}

void AddNoInspectFlag(Flags& flags, CollectorOptions* collector) {
  flags.Switch("--no-inspect", "Do not walk the heap", &collector->never_walks);
}

absl::Status CheckCommand(const std::vector<std::string>& command) {
  if (!command.empty()) return absl::OkStatus();
  return WithHint(absl::InvalidArgumentError("run needs a command"),
                  "For example: mlbpf run -- ls -l");
}

absl::StatusOr<int> StatusOfRun(const Launcher& launcher,
                                const std::function<absl::StatusOr<int>()>& report) {
  const int command_status = launcher.command_status().value_or(0);
  if (const absl::Status error = launcher.StartError(); !error.ok()) {
    PrintError(error);
    return command_status;
  }
  absl::StatusOr<int> status = report();
  if (command_status == 0) return status;
  if (!status.ok()) PrintError(status.status());
  return command_status;
}

}  // namespace mlbpf
