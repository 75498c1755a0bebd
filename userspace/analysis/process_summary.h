// A process in one line. The JSON report, `status`, the metrics, `top` and the page all show this,
// so that they cannot disagree.
#pragma once

#include <cstdint>
#include <optional>

#include "analysis/outcome.h"
#include "model/block.h"
#include "model/site.h"
#include "model/snapshot.h"

namespace mlbpf {

struct ProcessSummary {
  Outcome outcome;
  // What is not known is absent, since a zero would read as healthy.
  std::optional<int64_t> rss_bytes;  // It is known while the process runs.
  std::optional<Amount> live;        // It is known if the process was traced.
  std::optional<int64_t>
      lost_bytes;  // It is known if there was a scan. It counts only what is proven.
  std::optional<double> growth_per_second;  // It is known once there are enough snapshots.
  // The site that has lost most, or else the one that grows fastest. It may be null.
  const Site* worst_site = nullptr;
};

// The result points into `process`.
ProcessSummary Summarize(const Process& process);

}  // namespace mlbpf
