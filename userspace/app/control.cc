#include "app/control.h"

#include <utility>

#include "absl/strings/numbers.h"
#include "base/json_text.h"
#include "codec/api.h"

namespace mlbpf {

void AddControlRoutes(HttpServer& server, Controller& controller) {
  using Body = absl::StatusOr<std::string>;
  const std::string root = kApiRoot;
  server.Post(root + "snapshots", {"name"}, [&](const HttpRequest& request) -> Body {
    ASSIGN_OR_RETURN(const int64_t number, controller.TakeSnapshot(request.Get("name")));
    return JsonText({{"snapshot", number}});
  });
  for (const auto& route : {std::pair("add", &Controller::Add), {"remove", &Controller::Remove}}) {
    server.Post(root + route.first, {"pid"},
                [&controller, change = route.second](const HttpRequest& request) -> Body {
                  ASSIGN_OR_RETURN(const pid_t pid, PidOf(request));
                  RETURN_IF_ERROR((controller.*change)(pid));
                  return "{}\n";
                });
  }
  server.Post(root + "quit", {}, [&](const HttpRequest&) -> Body {
    RETURN_IF_ERROR(controller.Quit());
    return "{}\n";
  });
}

absl::StatusOr<pid_t> PidOf(const HttpRequest& request) {
  const std::string text = request.Get("pid");
  pid_t pid = 0;
  if (absl::SimpleAtoi(text, &pid) && pid > 0) return pid;
  return absl::InvalidArgumentError("pid must be a number above 0, not '" + text + "'");
}

}  // namespace mlbpf
