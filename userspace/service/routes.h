// The API of the service, which `run` and `attach` also have under --listen.
#pragma once

#include "app/control.h"
#include "http/server.h"
#include "service/status_publisher.h"

namespace mlbpf {

// Adds all the routes of docs/api.md. Those that read never wait for the collector.
void AddApiRoutes(HttpServer& server, const StatusReader& status, Controller& controller);

}  // namespace mlbpf
