// /metrics and /debug/pprof/, at the paths where scrapers look. They show the latest snapshot.
#pragma once

#include "http/server.h"
#include "service/status_publisher.h"

namespace mlbpf {

void AddScrapeRoutes(HttpServer& server, const StatusReader& status);

}  // namespace mlbpf
