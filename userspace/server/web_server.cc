#include "server/web_server.h"

#include "absl/strings/str_cat.h"
#include "api/protocol.h"
#include "server/http_server.h"
#include "server/view_data.h"

namespace mlbpf {
namespace {

absl::StatusOr<std::string> Relay(const ServiceClient& service, const std::string& method,
                                  const std::string& route, const ViewQuery& query) {
  absl::StatusOr<ServiceClient::Answer> answer = service.Request(method, kApiRoot + route, query);
  if (answer.ok() && answer->status == 200) return std::move(answer->body);
  const absl::Status error =
      answer.ok() ? ErrorFromAnswer(answer->status, answer->body) : answer.status();
  // To the page, a refused token would mean its own.
  if (answer.ok() && !absl::IsUnauthenticated(error)) return error;
  return absl::UnavailableError(error.message());
}

void AddRelayedRoutes(HttpServer& server, const ServiceClient& service) {
  AddViewRoutes(server, [service](const std::string& route, const ViewQuery& query) {
    return Relay(service, "GET", "view/" + route, query);
  });
  server.Post(absl::StrCat(kApiRoot, "snapshots"),
              Answering({"name"}, [service](const httplib::Request& request) {
                return Relay(service, "POST", "snapshots", request.params);
              }));
}

}  // namespace

absl::StatusOr<WebServer> ServeWebView(const std::variant<std::string, ServiceClient>& source,
                                       int port) {
  ASSIGN_OR_RETURN(const std::string token, NewToken());
  ASSIGN_OR_RETURN(
      std::unique_ptr<TcpListener> listener,
      TcpListener::Open({.address = absl::StrCat("127.0.0.1:", port), .token = token}));
  HttpServer& server = listener->server();
  server.AllowWithoutToken("/");
  server.Get("/", [](const httplib::Request&, httplib::Response& response) {
    response.set_content(std::string(kWebPage), "text/html; charset=utf-8");
  });
  if (const auto* path = std::get_if<std::string>(&source)) {
    AddViewRoutes(server, ViewOfHistory([path = *path] { return path; }, /*is_service=*/false));
  } else {
    AddRelayedRoutes(server, std::get<ServiceClient>(source));
  }
  listener->Start();
  std::string link = absl::StrCat(listener->url(), "/#token=", token);
  return WebServer{std::move(listener), std::move(link)};
}

}  // namespace mlbpf
