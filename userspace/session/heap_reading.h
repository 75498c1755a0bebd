// The slow part of describing a program: reading its blocks from the kernel, and scanning its
// memory. It owns all that it uses but the tracer's maps, so it can run on another thread, and can
// outlive its program.
#pragma once

#include <atomic>
#include <optional>

#include "capture/probed_process.h"
#include "session/census.h"
#include "session/leak_scanner.h"

namespace mlbpf {

struct HeapReading {
  RecordStore& records;
  const ProgramId program;
  const Epoch epoch;
  Census census;  // With its sites listed.
  Process process;

  // What is to be done.
  pid_t thread = 0;  // Whose /proc shows the memory.
  bool reads_blocks = false;
  bool reads_counts_again = false;
  bool measures_layouts = false;
  bool checks_guards = false;
  LeakScanner* scanner = nullptr;
  ScanRequest request;
  bool detaches = false;  // Its probes come off as soon as the scan can do without them.
  absl::Duration time_limit = absl::InfiniteDuration();
  std::atomic<bool> is_cancelled = false;

  // What ReadHeap finds, besides what it puts into `process`.
  Census::Result blocks;
  std::vector<ThreadStack> unjoined_threads;
  absl::StatusOr<std::vector<Overflow>> overflows = std::vector<Overflow>();
  double cpu_seconds = 0;
  absl::Duration elapsed;
};

void ReadHeap(HeapReading& reading);

}  // namespace mlbpf
