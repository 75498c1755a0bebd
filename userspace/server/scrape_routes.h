// /metrics and /debug/pprof/, at the paths where scrapers look. They show the latest snapshot.
#pragma once

#include "server/api.h"

namespace mlbpf {

void AddScrapeRoutes(HttpServer& server, ApiBackend& backend);

}  // namespace mlbpf
