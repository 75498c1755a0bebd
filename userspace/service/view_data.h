// Answers the web view's questions from a history, for the routes under /api/v1/view/.
// docs/web.md lists them.
//
//   ASSIGN_OR_RETURN(const std::string json, data.Answer(path, "sites", {{"process", "4242.0"}}));
#pragma once

#include <functional>
#include <map>
#include <span>
#include <string>

#include "analysis/summary.h"
#include "base/status.h"
#include "store/history_reader.h"

namespace mlbpf {

class HttpServer;

using ViewQuery = std::multimap<std::string, std::string>;
using ViewAnswerer =
    std::function<absl::StatusOr<std::string>(const std::string& route, const ViewQuery& query)>;

void AddViewRoutes(HttpServer& server, const ViewAnswerer& answer);

// Opens the history for each question, so that it follows a trace that writes it. It answers one
// question at a time, and remembers the last few snapshots and the points of graphs.
ViewAnswerer ViewOfHistory(std::function<std::string()> path, bool is_service,
                           FrameNamer namer = {});

}  // namespace mlbpf
