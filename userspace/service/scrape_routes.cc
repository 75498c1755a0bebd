#include "service/scrape_routes.h"

#include <sys/types.h>

#include <filesystem>
#include <memory>
#include <mutex>
#include <string>

#include "absl/strings/str_cat.h"
#include "app/control.h"
#include "base/clock.h"
#include "base/status.h"
#include "http/message.h"
#include "model/snapshot.h"
#include "report/export.h"
#include "report/metrics.h"

namespace mlbpf {
namespace {

// Running processes that are traced. An empty profile would read as a clean one, so none is an
// error.
absl::StatusOr<Snapshot> ProfiledPart(const Snapshot& whole, const HttpRequest& request) {
  pid_t pid = 0;
  if (request.Has("pid")) {
    ASSIGN_OR_RETURN(pid, PidOf(request));
  }
  const bool by_name = request.Has("name");
  const std::string name = request.Get("name");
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
                      untraced->command, " is monitored by counters only, so it has no profile")),
                  absl::StrCat("Trace it with: mlbpf ctl add ", untraced->key.pid));
}

}  // namespace

void AddScrapeRoutes(HttpServer& server, const StatusReader& status) {
  // One at a time, so that many scrapers take no more than one processor.
  const auto turn = std::make_shared<std::mutex>();
  const auto metrics = [status, turn](const HttpRequest&) {
    const std::lock_guard lock(*turn);
    return RenderMetrics(status());
  };
  server.Get("/metrics", {}, metrics, "text/plain; version=0.0.4; charset=utf-8");

  const auto health = [status](const HttpRequest&) -> absl::StatusOr<std::string> {
    const ServiceStatus now = status();
    if (now.latest == nullptr) return absl::UnavailableError("there is no snapshot yet");
    const absl::Duration age = Uptime() - absl::Nanoseconds(now.latest->monotonic_ns);
    if (age > 3 * now.interval + absl::Minutes(5))
      return absl::UnavailableError("snapshots are overdue");
    return "ok\n";
  };
  server.GetPublic("/healthz", health, "text/plain");

  const auto profile = [status, turn](Weight weight) {
    return [status, turn, weight](const HttpRequest& request) -> absl::StatusOr<std::string> {
      const std::lock_guard lock(*turn);
      const std::shared_ptr<const Snapshot> latest = status().latest;
      if (latest == nullptr) return absl::UnavailableError("there is no snapshot yet");
      ASSIGN_OR_RETURN(const Snapshot part, ProfiledPart(*latest, request));
      return RenderPprof(part, {.weight = weight});
    };
  };
  server.Get("/debug/pprof/heap", {"pid", "name"}, profile(Weight::kLive),
             "application/octet-stream");
  server.Get("/debug/pprof/allocs", {"pid", "name"}, profile(Weight::kAllocated),
             "application/octet-stream");
}

}  // namespace mlbpf
