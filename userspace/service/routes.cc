#include "service/routes.h"

#include <sys/types.h>

#include <cstdint>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "analysis/diff.h"
#include "analysis/summary.h"
#include "base/status.h"
#include "codec/api.h"
#include "http/message.h"
#include "model/snapshot.h"
#include "report/json.h"
#include "report/service_status.h"
#include "service/event_feed.h"
#include "service/scrape_routes.h"
#include "service/view_data.h"
#include "store/history_reader.h"
#include "store/when.h"

namespace mlbpf {
namespace {

using Body = absl::StatusOr<std::string>;

absl::StatusOr<int64_t> NumberOf(HistoryReader& history, const HttpRequest& request,
                                 const char* key) {
  ASSIGN_OR_RETURN(const std::vector<SnapshotSummary> all, history.List());
  return ResolveWhen(request.Has(key) ? request.Get(key) : "last", all);
}

absl::StatusOr<Snapshot> SnapshotOf(HistoryReader& history, const HttpRequest& request,
                                    const char* key) {
  ASSIGN_OR_RETURN(const int64_t number, NumberOf(history, request, key));
  ASSIGN_OR_RETURN(Snapshot snapshot, history.Load(number, /*with_blocks=*/false));
  if (!request.Has("pid")) return snapshot;
  ASSIGN_OR_RETURN(const pid_t pid, PidOf(request));
  std::erase_if(snapshot.processes, [pid](const Process& one) { return one.key.pid != pid; });
  if (!snapshot.processes.empty()) return snapshot;
  return absl::NotFoundError(absl::StrCat("snapshot ", number, " has no process with pid ", pid));
}

Body ListBody(HistoryReader& history, const HttpRequest&) {
  ASSIGN_OR_RETURN(const std::vector<SnapshotSummary> all, history.List());
  return RenderHistoryJson(all);
}

Body ReportBody(HistoryReader& history, const HttpRequest& request) {
  ASSIGN_OR_RETURN(const Snapshot snapshot, SnapshotOf(history, request, "at"));
  return RenderJson(snapshot);
}

Body DiffBody(HistoryReader& history, const HttpRequest& request) {
  if (!request.Has("from")) return absl::InvalidArgumentError("diff needs from=WHEN");
  ASSIGN_OR_RETURN(const Snapshot before, SnapshotOf(history, request, "from"));
  ASSIGN_OR_RETURN(const Snapshot after, SnapshotOf(history, request, "to"));
  return RenderJson(DiffSnapshots(before, after).change);
}

Body ExtractBody(HistoryReader& history, const HttpRequest& request) {
  ASSIGN_OR_RETURN(const int64_t number, NumberOf(history, request, "at"));
  return history.Extract(number, request.Get("blocks") == "1");
}

absl::Status ExplainNoRoute(const HttpRequest& request) {
  const std::string& path = request.path;
  const std::string prefix = "/api/v";
  if (path.starts_with(prefix) && !path.starts_with(kApiRoot)) {
    const std::string asked =
        path.substr(prefix.size(), path.find('/', prefix.size()) - prefix.size());
    return absl::NotFoundError(absl::StrCat("the client asks for API v", asked,
                                            ", but this is mlbpf ", MLBPF_VERSION, " with API v",
                                            kApiVersion, ", under ", kApiRoot));
  }
  return absl::NotFoundError(absl::StrCat("there is no route ", request.method, " ", path,
                                          "; this service's are under ", kApiRoot));
}

}  // namespace

void AddApiRoutes(HttpServer& server, const StatusReader& status, Controller& controller) {
  const std::string root = kApiRoot;
  // One at a time, so that many clients cannot multiply the memory that a loaded snapshot takes.
  // The answer is sent afterwards, so a slow client holds neither this lock nor the file's.
  const auto reading = [status, turn = std::make_shared<std::mutex>()](auto make) {
    return [status, turn, make](const HttpRequest& request) -> Body {
      const std::lock_guard lock(*turn);
      ASSIGN_OR_RETURN(HistoryReader history, HistoryReader::Open(status().history_path));
      return make(history, request);
    };
  };
  server.Get(root + "status", {}, [status](const HttpRequest&) { return StatusJson(status()); });
  server.Get(root + "snapshots", {}, reading(ListBody));
  server.Get(root + "report", {"at", "pid"}, reading(ReportBody));
  server.Get(root + "diff", {"from", "to", "pid"}, reading(DiffBody));
  server.Get(root + "extract", {"at", "blocks"}, reading(ExtractBody), "application/vnd.sqlite3");
  AddEventsRoute(server, status);
  AddScrapeRoutes(server, status);
  AddViewRoutes(server,
                ViewOfHistory([status] { return status().history_path; }, /*is_service=*/true));
  AddControlRoutes(server, controller);
  server.OnNoRoute(ExplainNoRoute);
}

}  // namespace mlbpf
