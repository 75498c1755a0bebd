#include "server/scrape_routes.h"

#include <algorithm>
#include <filesystem>
#include <mutex>

#include "absl/strings/str_cat.h"
#include "report/export.h"
#include "server/http_server.h"
#include "server/metrics.h"

namespace mlbpf {
namespace {

// Running processes that are traced. An empty profile would read as a clean one, so none is an
// error.
absl::StatusOr<Snapshot> ProfiledPart(const Snapshot& whole, const httplib::Request& request) {
  pid_t pid = 0;
  if (request.has_param("pid")) {
    ASSIGN_OR_RETURN(pid, PidOf(request));
  }
  const bool by_name = request.has_param("name");
  const std::string name = request.get_param_value("name");
  const auto is_named = [&](const Process& process) {
    return process.command == name || process.exe == name ||
           std::filesystem::path(process.exe).filename() == name;
  };
  Snapshot part{.number = whole.number, .time = whole.time, .monotonic_ns = whole.monotonic_ns};
  const Process* untraced = nullptr;
  for (const Process& process : whole.processes) {
    if (process.ended || (pid != 0 && process.key.pid != pid)) continue;
    if (by_name && (name.empty() || !is_named(process))) continue;
    if (process.coverage == Coverage::kCounters) {
      untraced = &process;
    } else {
      part.processes.push_back(process);
    }
  }
  if (!part.processes.empty()) return part;
  if (untraced == nullptr) {
    return absl::NotFoundError(absl::StrCat("snapshot ", whole.number, " has no running process",
                                            pid != 0 ? absl::StrCat(" with pid ", pid) : "",
                                            by_name ? " named '" + name + "'" : ""));
  }
  return WithHint(absl::FailedPreconditionError(absl::StrCat(
                      untraced->command, " is watched by counters only, so it has no profile")),
                  absl::StrCat("Trace it with: mlbpf ctl add ", untraced->key.pid));
}

}  // namespace

void AddScrapeRoutes(HttpServer& server, ApiBackend& backend) {
  // One at a time, so that many scrapers take no more than one processor.
  const auto turn = std::make_shared<std::mutex>();
  const auto metrics = [&backend, turn](const httplib::Request&) {
    const std::lock_guard lock(*turn);
    return RenderMetrics(backend.Status());
  };
  server.Get("/metrics", Answering({}, metrics, "text/plain; version=0.0.4; charset=utf-8"));

  const auto profile = [&backend, turn](Weight weight) {
    const auto make = [&backend, turn,
                       weight](const httplib::Request& request) -> absl::StatusOr<std::string> {
      const std::lock_guard lock(*turn);
      const std::shared_ptr<const Snapshot> latest = backend.Status().latest;
      if (latest == nullptr) return absl::UnavailableError("there is no snapshot yet");
      ASSIGN_OR_RETURN(const Snapshot part, ProfiledPart(*latest, request));
      return RenderPprof(part, {.weight = weight});
    };
    return Answering({"pid", "name"}, make, "application/octet-stream");
  };
  server.Get("/debug/pprof/heap", profile(Weight::kLive));
  server.Get("/debug/pprof/allocs", profile(Weight::kAllocated));
}

}  // namespace mlbpf
