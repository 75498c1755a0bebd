#include "server/api.h"

#include <mutex>

#include "absl/strings/str_cat.h"
#include "analysis/diff.h"
#include "api/json_text.h"
#include "api/protocol.h"
#include "report/json.h"
#include "server/events.h"
#include "server/http_server.h"
#include "server/scrape_routes.h"
#include "server/view_data.h"
#include "store/history_reader.h"
#include "store/when.h"

namespace mlbpf {
namespace {

using httplib::Request;
using Body = absl::StatusOr<std::string>;

absl::StatusOr<int64_t> NumberOf(HistoryReader& history, const Request& request, const char* key) {
  ASSIGN_OR_RETURN(const std::vector<SnapshotSummary> all, history.List());
  return ResolveWhen(request.has_param(key) ? request.get_param_value(key) : "last", all);
}

absl::StatusOr<Snapshot> SnapshotOf(HistoryReader& history, const Request& request,
                                    const char* key) {
  ASSIGN_OR_RETURN(const int64_t number, NumberOf(history, request, key));
  ASSIGN_OR_RETURN(Snapshot snapshot, history.Load(number, /*with_blocks=*/false));
  if (!request.has_param("pid")) return snapshot;
  ASSIGN_OR_RETURN(const pid_t pid, PidOf(request));
  std::erase_if(snapshot.processes, [pid](const Process& one) { return one.key.pid != pid; });
  if (!snapshot.processes.empty()) return snapshot;
  return absl::NotFoundError(absl::StrCat("snapshot ", number, " has no process with pid ", pid));
}

Body ListBody(HistoryReader& history, const Request&) {
  ASSIGN_OR_RETURN(const std::vector<SnapshotSummary> all, history.List());
  return RenderHistoryJson(all);
}

Body ReportBody(HistoryReader& history, const Request& request) {
  ASSIGN_OR_RETURN(const Snapshot snapshot, SnapshotOf(history, request, "at"));
  return RenderJson(snapshot);
}

Body DiffBody(HistoryReader& history, const Request& request) {
  if (!request.has_param("from")) return absl::InvalidArgumentError("diff needs from=WHEN");
  ASSIGN_OR_RETURN(const Snapshot before, SnapshotOf(history, request, "from"));
  ASSIGN_OR_RETURN(const Snapshot after, SnapshotOf(history, request, "to"));
  return RenderJson(DiffSnapshots(before, after).change);
}

Body ExtractBody(HistoryReader& history, const Request& request) {
  ASSIGN_OR_RETURN(const int64_t number, NumberOf(history, request, "at"));
  return history.Extract(number, request.get_param_value("blocks") == "1");
}

Body DoneBody(const absl::Status& status) {
  RETURN_IF_ERROR(status);
  return "{}\n";
}

}  // namespace

void AddApiRoutes(HttpServer& server, ApiBackend& backend) {
  const std::string root = kApiRoot;
  // One at a time, so that many clients cannot multiply the memory that a loaded snapshot takes.
  // The answer is sent afterwards, so a slow client holds neither this lock nor the file's.
  const auto reading = [&backend, turn = std::make_shared<std::mutex>()](auto make) {
    return [&backend, turn, make](const Request& request) -> Body {
      const std::lock_guard lock(*turn);
      ASSIGN_OR_RETURN(HistoryReader history, HistoryReader::Open(backend.Status().history_path));
      return make(history, request);
    };
  };
  server.Get(root + "status",
             Answering({}, [&](const Request&) { return StatusJson(backend.Status()); }));
  AddEventsRoute(server, backend);
  AddScrapeRoutes(server, backend);
  AddViewRoutes(server,
                ViewOfHistory([&] { return backend.Status().history_path; }, /*is_service=*/true));
  server.Get(root + "snapshots", Answering({}, reading(ListBody)));
  server.Get(root + "report", Answering({"at", "pid"}, reading(ReportBody)));
  server.Get(root + "diff", Answering({"from", "to", "pid"}, reading(DiffBody)));
  server.Get(root + "extract",
             Answering({"at", "blocks"}, reading(ExtractBody), "application/vnd.sqlite3"));

  server.Post(root + "snapshots", Answering({"name"}, [&](const Request& request) -> Body {
                ASSIGN_OR_RETURN(const int64_t number,
                                 backend.TakeSnapshot(request.get_param_value("name")));
                return JsonText({{"snapshot", number}});
              }));
  server.Post(root + "add", Answering({"pid"}, [&](const Request& request) -> Body {
                ASSIGN_OR_RETURN(const pid_t pid, PidOf(request));
                return DoneBody(backend.Add(pid));
              }));
  server.Post(root + "remove", Answering({"pid"}, [&](const Request& request) -> Body {
                ASSIGN_OR_RETURN(const pid_t pid, PidOf(request));
                return DoneBody(backend.Remove(pid));
              }));
  server.Post(root + "quit",
              Answering({}, [&](const Request&) { return DoneBody(backend.Quit()); }));
}

ControlSocket::Serve ServeApi(ApiBackend& backend) {
  const auto server = std::make_shared<HttpServer>();
  AddApiRoutes(*server, backend);
  return [server](int connection, Access access, int stop_fd) {
    server->Serve(connection, access, stop_fd);
  };
}

}  // namespace mlbpf
