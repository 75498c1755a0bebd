// One program that the service monitors, with or without probes. The scheduler keeps what it may
// cost. Times are monotonic seconds.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <map>
#include <optional>
#include <vector>

#include "base/status.h"
#include "base/worker_pool.h"
#include "bpf/abi.h"
#include "collector/background_stats.h"
#include "model/footprint.h"
#include "model/snapshot.h"
#include "model/stack.h"

namespace mlbpf {

struct MonitoredProcess {
  Process known;  // This has its identity, stats and overhead.
  uint64_t serial = 0;
  double program_start =
      0;  // It is set where that is known to be later than the start of the process.

  // The monitor keeps these.
  BackgroundStats stats;
  bool has_manual_rule = false;  // `mlbpf ctl` has named it.
  bool is_shell = false;
  ChosenBy chosen_by = ChosenBy::kNobody;
  double last_ran = 0;
  uint64_t cpu_ns = 0;
  uint64_t stats_cpu_ns = 0;

  // ProbePeriods leaves these behind.
  absl::Status untraceable;     // This is why its last period saw nothing.
  std::optional<Process> past;  // Its last period showed this, with the findings of all before.
  // The blocks that those periods proved lost, by address. There may have been more.
  std::map<uint64_t, StackRef> proven_blocks;

  // The walks set the sizes that its next aimed window records.
  std::vector<abi::SizeRange> aims;
};

// Gives its size if it has run since the last look.
std::optional<Footprint> ReadSizeIfItRan(MonitoredProcess& monitored, uint64_t cpu_ns, double now);

// Starts reading its stats again, unless it has not run and they are recent. Then it is false.
bool StartRefreshing(MonitoredProcess& monitored, WorkerPool& workers, int snapshot);

// Adds what is known of it with or without probes.
void AddKnown(const MonitoredProcess& monitored, double cost, Process& process);

using MonitoredProcesses = std::map<pid_t, MonitoredProcess>;

// Leaves in a snapshot of an earlier service only the programs that still run, under their keys.
void KeepRunningPrograms(const MonitoredProcesses& running, Snapshot& earlier);

}  // namespace mlbpf
