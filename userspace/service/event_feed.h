// The stream of live updates, as server-sent events: the status at once, and again after each
// snapshot. A client that falls behind skips to the newest, so nothing queues up for it.
#pragma once

#include "http/server.h"
#include "service/status_publisher.h"

namespace mlbpf {

void AddEventsRoute(HttpServer& server, const StatusReader& status);

}  // namespace mlbpf
