// What all programs of a session share.
#pragma once

#include <functional>
#include <memory>

#include "session/leak_scanner.h"
#include "session/options.h"
#include "session/stack_book.h"
#include "session/watched_site.h"

namespace mlbpf {

// How long a service waits for work on other threads. What is not ready by then is left to a later
// snapshot. Elsewhere these are infinite.
struct Timeouts {
  absl::Duration snapshot = absl::InfiniteDuration();  // For its scans and names.
  absl::Duration finding = absl::InfiniteDuration();   // For the names of an error.
  absl::Duration scan = absl::InfiniteDuration();      // After this a scan is given up.
};

struct Instruments {
  const SessionOptions& options;
  Namer& namer;
  Tracer& tracer;
  absl::StatusOr<std::unique_ptr<LeakScanner>> scanner;
  std::function<void()> handle_events;
  // Each thread may need a reader's child, and gigabytes for a debug file.
  FrameNamer frame_namer{namer, tracer.shortages(), options.on_warning, options.waiter,
                         /*most_threads=*/options.is_service ? size_t{4} : 1};
  StackBook stacks{tracer.files(), frame_namer, options.capture.sizes.stacks};
  WatchedSite watched_site{tracer, namer};
  Timeouts timeouts;
  bool programs_read_figures = true;  // Otherwise whoever lists the processes does.
  bool has_new_loss = false;          // A scan that no snapshot waited for has found one.
  WorkerPool workers{/*at_once=*/4, /*most_threads=*/32};
};

}  // namespace mlbpf
