#include "server/http_server.h"

#include <algorithm>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "api/protocol.h"

namespace mlbpf {
namespace {

// Only this file sets it: what a client sends under that name is dropped.
constexpr char kAccessHeader[] = "Mlbpf-Access";

std::string NoRouteMessage(const httplib::Request& request) {
  const std::string& path = request.path;
  const std::string prefix = "/api/v";
  if (path.starts_with(prefix) && !path.starts_with(kApiRoot)) {
    const std::string asked =
        path.substr(prefix.size(), path.find('/', prefix.size()) - prefix.size());
    return absl::StrCat("the client asks for API v", asked, ", but this is mlbpf ", MLBPF_VERSION,
                        " with API v", kApiVersion, ", under ", kApiRoot);
  }
  return absl::StrCat("there is no route ", request.method, " ", path,
                      "; this service's are under ", kApiRoot);
}

// A misspelt parameter must not pass for a default.
absl::Status CheckParameters(const httplib::Request& request,
                             const std::vector<std::string>& known) {
  for (const auto& [key, value] : request.params) {
    if (std::ranges::count(known, key) > 0) continue;
    return absl::InvalidArgumentError(request.path + " has no parameter '" + key + "'");
  }
  return absl::OkStatus();
}

}  // namespace

HttpServer::HttpServer(HttpLimits limits, std::optional<Gate> gate)
    : limits_(limits), gate_(std::move(gate)) {
  // The library sends no stream while it believes that it has no socket. It never uses this one.
  svr_sock_ = INT32_MAX;
  set_default_headers({{kVersionHeader, MLBPF_VERSION},
                       {kApiVersionHeader, kApiVersion},
                       {"Cache-Control", "no-store"},
                       {"Cross-Origin-Resource-Policy", "same-origin"},
                       {"X-Content-Type-Options", "nosniff"},
                       {"X-Frame-Options", "DENY"}});
  set_pre_routing_handler([this](const httplib::Request& request, httplib::Response& response) {
    const absl::Status allowed = Admit(request);
    if (allowed.ok()) return HandlerResponse::Unhandled;
    AnswerWithError(allowed, response);
    return HandlerResponse::Handled;
  });
  set_error_handler([](const httplib::Request& request, httplib::Response& response) {
    if (!response.body.empty()) return;
    const std::string message = response.status == 404
                                    ? NoRouteMessage(request)
                                    : "the request is malformed, too large or too slow";
    response.set_content(ErrorBody(absl::UnknownError(message)), kJsonType);
  });
}

absl::Status HttpServer::Admit(const httplib::Request& request) {
  auto access = static_cast<Access>(std::stoi(request.get_header_value(kAccessHeader)));
  const bool reads = request.method == "GET";
  if (gate_) {
    const Gate::Header header = [&](const char* name) { return request.get_header_value(name); };
    RETURN_IF_ERROR(gate_->CheckHost(header));
    if (reads && open_paths_.contains(request.path)) return absl::OkStatus();
    RETURN_IF_ERROR(gate_->CheckOrigin(header));
    ASSIGN_OR_RETURN(access, gate_->CheckToken(header));
  }
  if (access == Access::kNone) {
    return absl::PermissionDeniedError("only root and the service's group may ask it");
  }
  has_had_client_ = true;
  if (access == Access::kSteer || reads) return absl::OkStatus();
  if (gate_) return absl::PermissionDeniedError("this token may only read");
  return WithHint(absl::PermissionDeniedError("only root may steer the service"),
                  "Run it with sudo.");
}

void HttpServer::Serve(int connection, Access access, int stop_fd, SSL_CTX* tls) {
  LimitedStream stream(connection, stop_fd, tls, limits_, answer_bytes_);
  bool closed = false;
  process_request(stream, /*close_connection=*/true, closed, [access](httplib::Request& request) {
    request.headers.erase(kAccessHeader);
    request.set_header(kAccessHeader, std::to_string(static_cast<int>(access)));
    // Else the library waits for a body, which `curl -X POST` neither sends nor announces.
    if (!request.has_header("Content-Length")) request.set_header("Content-Length", "0");
    // A client must not make the service spend time on packing or unpacking.
    for (const char* name : {"Accept-Encoding", "Content-Encoding"}) request.headers.erase(name);
    if (request.is_multipart_form_data()) request.headers.erase("Content-Type");
    request.ranges.clear();
  });
}

void AnswerWithError(const absl::Status& error, httplib::Response& response) {
  response.status = HttpStatusOf(error);
  if (absl::IsUnauthenticated(error)) response.set_header("WWW-Authenticate", "Bearer");
  response.set_content(ErrorBody(error), kJsonType);
}

httplib::Server::Handler Answering(
    std::vector<std::string> parameters,
    std::function<absl::StatusOr<std::string>(const httplib::Request&)> make, const char* type) {
  return [=](const httplib::Request& request, httplib::Response& response) {
    const absl::Status checked = CheckParameters(request, parameters);
    absl::StatusOr<std::string> body = checked.ok() ? make(request) : checked;
    if (!body.ok()) return AnswerWithError(body.status(), response);
    response.set_header("Content-Type", type);
    response.body = *std::move(body);
  };
}

absl::StatusOr<pid_t> PidOf(const httplib::Request& request) {
  const std::string text = request.get_param_value("pid");
  pid_t pid = 0;
  if (absl::SimpleAtoi(text, &pid) && pid > 0) return pid;
  return absl::InvalidArgumentError("pid must be a number above 0, not '" + text + "'");
}

}  // namespace mlbpf
