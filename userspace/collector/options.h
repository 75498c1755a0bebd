#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>

#include "analysis/suppressions.h"
#include "base/waiter.h"
#include "model/snapshot.h"
#include "probes/options.h"

namespace mlbpf {

struct CollectorOptions {
  ProbeOptions probes;

  bool scan = true;
  bool inspects = false;  // Each scan of a running process comes with an inventory.
  bool never_walks =
      false;  // Otherwise a budget walks heaps, and so does a scan of a fragmented one.
  int64_t walk_bytes =
      INT64_MAX;           // The memory that a walk may take. With a limit, one runs at a time.
  bool explain = false;    // Find a chain of pointers to each reachable site.
  bool read_swap = false;  // Scans may bring swapped pages back into memory.
  Suppressions suppressions;
  bool keep_blocks = false;          // For programs that end, and in the final snapshot.
  bool keep_blocks_of_ended = true;  // False limits that to the final snapshot.
  bool keep_freed = false;
  // Of the programs that have ended. Those with nothing to report are forgotten first.
  size_t max_ended = SIZE_MAX;

  // Nothing may hold up its snapshots, so scans and names are waited for only briefly.
  bool is_service = false;

  Waiter waiter;
  // Told what is slow, has failed or has run out, where that is no reason to stop.
  std::function<void(const std::string& message)> on_warning = [](const std::string&) {};
  // Called once for each distinct error, as soon as it is known.
  std::function<void(const Process&, const MemoryError&)> on_error;
  std::function<void(uint64_t done, uint64_t total)> on_scan_progress;
};

}  // namespace mlbpf
