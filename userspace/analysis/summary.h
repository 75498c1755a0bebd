// A snapshot in one line: sums over its processes.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "model/snapshot.h"

namespace mlbpf {

struct SnapshotSummary {
  int64_t number = 0;
  std::string name;
  absl::Time time;
  bool final = false;  // The last of its trace. Only a history knows this and the next.
  bool has_blocks = false;

  int64_t processes = 0;
  Amount live;
  std::optional<int64_t> lost_bytes;  // Absent where no process was scanned.
  int64_t rss_bytes = 0;
  int64_t errors = 0;
  int64_t dropped_events = 0;
  int64_t untraced = 0;  // Processes, as is the next.
  int64_t growing = 0;
  int64_t missed = 0;  // An agent's snapshots that are missing just before it.
};

SnapshotSummary Summarize(const Snapshot& snapshot);

// Definitely and indirectly, unless a rule suppresses the site.
Amount LostAt(const Site& site);
}  // namespace mlbpf
