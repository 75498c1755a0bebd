// The stream of live updates, as server-sent events: the status at once, and again after each
// snapshot. A client that falls behind skips to the newest, so nothing queues up for it.
#pragma once

#include "server/api.h"

namespace mlbpf {

void AddEventsRoute(HttpServer& server, ApiBackend& backend);

}  // namespace mlbpf
