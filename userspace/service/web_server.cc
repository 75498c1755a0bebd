#include "service/web_server.h"

#include <optional>
#include <utility>

#include "absl/strings/str_cat.h"
#include "codec/api.h"
#include "http/errors.h"
#include "http/message.h"
#include "http/token.h"
#include "service/tcp_server.h"
#include "service/view_data.h"
#include "service/view_file.h"

namespace mlbpf {
namespace {

absl::StatusOr<std::string> Relay(const ServiceClient& service, const std::string& method,
                                  const std::string& route, const ViewQuery& query) {
  // The page waits ten seconds for this route, and then takes `mlbpf web` for dead.
  const std::optional<absl::Duration> timeout =
      route == "view/moment" ? std::optional(absl::Seconds(7)) : std::nullopt;
  absl::StatusOr<HttpAnswer> answer = service.Request(method, kApiRoot + route, query, timeout);
  if (!answer.ok()) return absl::UnavailableError(answer.status().message());
  if (answer->status == 200) return std::move(answer->body);
  const absl::Status error = ErrorFromAnswer(answer->status, answer->body);
  if (!absl::IsUnauthenticated(error)) return error;
  // To the page, a refused token would mean its own.
  return absl::UnavailableError("the service on " + service.address() +
                                " refuses the token of --token-file");
}

void AddRelayedRoutes(HttpServer& server, const ServiceClient& service) {
  AddViewRoutes(server, [service](const std::string& route, const ViewQuery& query) {
    return Relay(service, "GET", "view/" + route, query);
  });
  server.Post(absl::StrCat(kApiRoot, "snapshots"), {"name"}, [service](const HttpRequest& request) {
    return Relay(service, "POST", "snapshots", request.parameters);
  });
}

}  // namespace

absl::StatusOr<WebServer> ServeWebView(const std::variant<std::string, ServiceClient>& source,
                                       int port, const FrameNamer& namer) {
  ASSIGN_OR_RETURN(const std::string token, NewToken());
  ASSIGN_OR_RETURN(std::unique_ptr<HttpServer> listener,
                   OpenTcpServer({.address = absl::StrCat("127.0.0.1:", port), .token = token}));
  HttpServer& server = *listener;
  server.GetPublic(
      "/", [](const HttpRequest&) { return std::string(kWebPage); }, "text/html; charset=utf-8");
  if (const auto* path = std::get_if<std::string>(&source)) {
    AddViewRoutes(server,
                  ViewOfHistory([path = *path] { return path; }, /*is_service=*/false, namer));
  } else {
    AddRelayedRoutes(server, std::get<ServiceClient>(source));
  }
  RETURN_IF_ERROR(server.Start());
  std::string link = absl::StrCat(listener->url(), "/#token=", token);
  return WebServer{std::move(listener), std::move(link)};
}

}  // namespace mlbpf
