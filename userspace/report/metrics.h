// The latest snapshot in Prometheus's text format. docs/fleets.md lists the metrics.
//
// No label holds a pid, and only so many names appear, so a busy machine has no more series than a
// quiet one.
#pragma once

#include <string>

#include "report/service_status.h"

namespace mlbpf {

inline constexpr size_t kMostCommandsInMetrics = 50;  // The rest are summed as "(other)".
inline constexpr size_t kMostSitesInMetrics = 20;

std::string RenderMetrics(const ServiceStatus& status);

}  // namespace mlbpf
