// What all the processes of a collector share.
#pragma once

#include <functional>
#include <memory>

#include "absl/time/time.h"
#include "base/status.h"
#include "base/worker_pool.h"
#include "collector/options.h"
#include "heaps/background_symbolizer.h"
#include "heaps/stack_table.h"
#include "model/symbolizer.h"
#include "probes/bpf_register_reader.h"
#include "probes/probe_engine.h"
#include "watchpoint/watched_site.h"

namespace mlbpf {

// How long a service waits for work on other threads. What is not ready by then is left to a later
// snapshot. Elsewhere these are infinite.
struct Timeouts {
  absl::Duration snapshot = absl::InfiniteDuration();  // For its scans and names.
  absl::Duration finding = absl::InfiniteDuration();   // For the names of an error.
  absl::Duration scan = absl::InfiniteDuration();      // After this a scan is given up.
};

struct CollectorContext {
  const CollectorOptions& options;
  Symbolizer& symbolizer;
  ProbeEngine& engine;
  absl::StatusOr<std::unique_ptr<BpfRegisterReader>> registers;
  std::function<void()> dispatch_events;
  // Each thread may need a reader's child, and gigabytes for a debug file.
  BackgroundSymbolizer background_symbolizer{symbolizer, engine.shortages(), options.on_warning,
                                             options.waiter,
                                             /*most_threads=*/options.is_service ? size_t{4} : 1};
  StackTable stacks{engine.files(), background_symbolizer, options.probes.sizes.stacks};
  WatchedSite watched_site{engine, symbolizer};
  Timeouts timeouts;
  bool trackers_read_stats = true;  // Otherwise whoever lists the processes reads them.
  bool has_new_loss = false;        // A scan that no snapshot waited for has found one.
  WorkerPool workers{/*at_once=*/4, /*most_threads=*/32};
};

}  // namespace mlbpf
