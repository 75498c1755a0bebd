// The slow part of describing a program: reading its blocks from the kernel, and scanning its
// memory. It owns all that it uses but the tracer's maps, so it can run on another thread, and can
// outlive its program.
#pragma once

#include <sys/types.h>

#include <atomic>
#include <optional>
#include <vector>

#include "absl/time/time.h"
#include "base/status.h"
#include "heaps/site_aggregator.h"
#include "inventory/inspection.h"
#include "model/snapshot.h"
#include "probes/events.h"
#include "probes/probed_process.h"
#include "probes/record_store.h"
#include "scan/leak_scan.h"
#include "scan/thread_stacks.h"
#include "target/live_target.h"
#include "target/register_reader.h"

namespace mlbpf {

struct HeapReadJob {
  RecordStore& records;
  const ProgramId program;
  const Epoch epoch;
  SiteAggregator sites;  // With its sites listed.
  Process process;

  // What is to be done.
  pid_t thread = 0;  // Whose /proc shows the memory.
  bool reads_blocks = false;
  bool reads_counts_again = false;
  bool measures_layouts = false;
  bool checks_guards = false;
  RegisterReader* registers = nullptr;  // It is set only if there is to be a scan.
  LiveTarget::Options target;
  ScanRequest request;
  uint64_t python_int_type = 0;
  RegisterReader* walk_registers = nullptr;  // It is set only if there may be a walk.
  InspectionOptions walk;
  Symbolizer* symbolizer = nullptr;
  bool detaches = false;  // Its probes come off as soon as the scan can do without them.
  absl::Duration time_limit = absl::InfiniteDuration();
  std::atomic<bool> is_cancelled = false;

  // What ReadHeap finds, besides what it puts into `process`.
  SiteAggregator::Result blocks;
  std::vector<ThreadStack> unjoined_threads;
  absl::StatusOr<std::vector<Overflow>> overflows = std::vector<Overflow>();
  double cpu_seconds = 0;
  absl::Duration elapsed;
};

void ReadHeap(HeapReadJob& reading);

}  // namespace mlbpf
