#include "server/client.h"

#include <httplib.h>
#include <sys/stat.h>

#include <csignal>

#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "absl/time/clock.h"
#include "api/json_text.h"
#include "api/protocol.h"
#include "base/fd.h"
#include "store/history_reader.h"

namespace mlbpf {
namespace {

// A snapshot may have to scan large heaps first.
constexpr absl::Duration kSteeringPatience = absl::Minutes(10);
constexpr absl::Duration kReadingPatience = absl::Minutes(1);
constexpr absl::Duration kConnectingPatience = absl::Seconds(10);
constexpr absl::Duration kStreamPatience = absl::Seconds(10);

std::vector<SnapshotSummary> SummariesFrom(const ApiJson& json) {
  std::vector<SnapshotSummary> list;
  for (const ApiJson& one : json.at("snapshots")) {
    list.push_back({.number = one.at("snapshot"),
                    .name = TextOrEmpty(one.at("name")),
                    .time = TimeFrom(one.at("time")),
                    .final = one.at("final"),
                    .has_blocks = one.at("has_blocks"),
                    .processes = one.at("processes"),
                    .live = {one.at("live_blocks"), one.at("live_bytes")},
                    .rss_bytes = one.at("rss_bytes"),
                    .errors = one.at("errors"),
                    .dropped_events = one.at("dropped_events"),
                    .untraced = one.at("untraced_processes"),
                    .growing = one.at("growing_processes"),
                    .missed = one.at("missed_snapshots")});
    if (!one.at("lost_bytes").is_null()) list.back().lost_bytes = one["lost_bytes"].get<int64_t>();
  }
  return list;
}

absl::Status ReachSocket(const std::string& path) {
  ASSIGN_OR_RETURN(const sockaddr_un address, UnixAddress(path));
  const Fd probe(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  if (connect(probe.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) == 0) {
    return absl::OkStatus();
  }
  const int error = errno;
  if (error == ENOENT || error == ECONNREFUSED) {
    return WithHint(absl::UnavailableError("no service is running on " + path),
                    ParseHostAndPort(path).ok()
                        ? "For another machine, give a URL: https://" + path
                        : "Start it with: systemctl start mlbpf, or: mlbpf --all-pids");
  }
  return WithHint(
      ErrnoError("cannot ask the service on " + path, error),
      error == EACCES ? "Root steers it, and members of the group mlbpf may read." : "");
}

bool UsesTls(const Endpoint& endpoint) { return endpoint.address.starts_with("https://"); }

absl::StatusOr<HostAndPort> PlaceOfUrl(const Endpoint& endpoint) {
  const std::string& url = endpoint.address;
  const std::string rest(absl::StripSuffix(url.substr(url.find("://") + 3), "/"));
  absl::StatusOr<HostAndPort> place = ParseHostAndPort(rest, UsesTls(endpoint) ? 443 : 80);
  if (place.ok() && (UsesTls(endpoint) || url.starts_with("http://"))) return place;
  return absl::InvalidArgumentError("'" + url + "' is not a URL like https://HOST:PORT");
}

absl::StatusOr<std::unique_ptr<httplib::ClientImpl>> HttpClientOf(const Endpoint& endpoint) {
  if (!endpoint.is_url()) {
    auto client = std::make_unique<httplib::ClientImpl>(endpoint.address, 80);
    client->set_address_family(AF_UNIX);
    return client;
  }
  ASSIGN_OR_RETURN(const HostAndPort place, PlaceOfUrl(endpoint));
  std::unique_ptr<httplib::ClientImpl> client;
  if (UsesTls(endpoint)) {
    client = std::make_unique<httplib::SSLClient>(place.host, place.port);
    client->set_ca_cert_path(endpoint.ca_path);
  } else {
    client = std::make_unique<httplib::ClientImpl>(place.host, place.port);
  }
  client->set_connection_timeout(absl::ToInt64Seconds(kConnectingPatience));
  client->set_tcp_nodelay(true);
  if (!endpoint.token.empty()) client->set_bearer_token_auth(endpoint.token);
  return client;
}

// The library says little about why it failed.
absl::Status ExplainFailure(const Endpoint& endpoint, const httplib::ClientImpl& client,
                            httplib::Error error) {
  const std::string& address = endpoint.address;
  if (!endpoint.is_url()) RETURN_IF_ERROR(ReachSocket(address));
  switch (error) {
    case httplib::Error::Connection:
    case httplib::Error::ConnectionTimeout:
      return WithHint(absl::UnavailableError("cannot connect to " + address),
                      "Check the host and the port, and that mlbpf runs there with --listen.");
    case httplib::Error::SSLLoadingCerts:
      return absl::InvalidArgumentError("there is no PEM certificate in " + endpoint.ca_path);
    case httplib::Error::SSLConnection:
      return WithHint(absl::AbortedError("the TLS handshake with " + address + " failed"),
                      "If it has no certificate, its URL starts with http://");
    case httplib::Error::SSLServerVerification: {
      const long why = static_cast<const httplib::SSLClient&>(client).get_openssl_verify_result();
      const bool misnamed = why == X509_V_OK;
      return WithHint(
          absl::PermissionDeniedError(absl::StrCat(
              "the certificate of ", address, " is not trusted: ",
              misnamed ? "it is for another host" : X509_verify_cert_error_string(why))),
          misnamed ? "Use a name or an address that it lists."
                   : "Name it, or its authority's, with: --tls-ca FILE");
    }
    default:
      return WithHint(absl::AbortedError("the service on " + address + " did not answer"),
                      address.starts_with("http://")
                          ? "If it has a certificate, its URL starts with https://"
                          : "");
  }
}

absl::Status CheckApiVersion(const Endpoint& endpoint, const httplib::Response& response) {
  const std::string theirs = response.get_header_value(kApiVersionHeader);
  // A proxy's own error has no version, and its status says more than that would.
  if (theirs == kApiVersion || (theirs.empty() && response.status != 200)) return absl::OkStatus();
  if (theirs.empty()) return absl::FailedPreconditionError(endpoint.address + " is not mlbpf");
  return WithHint(absl::FailedPreconditionError(absl::StrCat(
                      "the service on ", endpoint.address, " is mlbpf ",
                      response.get_header_value(kVersionHeader), " with API v", theirs,
                      ", but this is mlbpf ", MLBPF_VERSION, " with API v", kApiVersion)),
                  "Use the same version on both sides.");
}

// The library would let a service that hangs up end this process without a word.
class BrokenPipesIgnored {
 public:
  BrokenPipesIgnored() {
    sigemptyset(&pipe_);
    sigaddset(&pipe_, SIGPIPE);
    pthread_sigmask(SIG_BLOCK, &pipe_, &before_);
  }
  ~BrokenPipesIgnored() {
    const timespec no_wait{};
    sigtimedwait(&pipe_, nullptr, &no_wait);
    pthread_sigmask(SIG_SETMASK, &before_, nullptr);
  }

 private:
  sigset_t pipe_;
  sigset_t before_;
};

absl::Status Exchange(const Endpoint& endpoint, httplib::Request& request, absl::Duration patience,
                      httplib::Response& response) {
  const BrokenPipesIgnored ignored;
  ASSIGN_OR_RETURN(const std::unique_ptr<httplib::ClientImpl> client, HttpClientOf(endpoint));
  client->set_read_timeout(absl::ToInt64Seconds(patience));
  request.set_header("Host", endpoint.is_url() ? PlaceOfUrl(endpoint)->Spelling() : "localhost");
  httplib::Error error = httplib::Error::Success;
  if (!client->send(request, response, error)) return ExplainFailure(endpoint, *client, error);
  return CheckApiVersion(endpoint, response);
}

}  // namespace

absl::Status CheckEndpoint(const Endpoint& endpoint) {
  return endpoint.is_url() ? PlaceOfUrl(endpoint).status() : absl::OkStatus();
}

absl::StatusOr<ServiceClient::Answer> ServiceClient::Request(const std::string& method,
                                                             const std::string& path,
                                                             const Parameters& parameters) const {
  httplib::Request request;
  request.method = method;
  request.path = parameters.empty() ? path : httplib::append_query_params(path, parameters);
  httplib::Response response;
  RETURN_IF_ERROR(Exchange(endpoint_, request,
                           method == "GET" ? kReadingPatience : kSteeringPatience, response));
  return Answer{response.status, response.get_header_value("Content-Type"),
                std::move(response.body)};
}

absl::Status ServiceClient::Stream(const std::function<bool(std::string_view)>& take) const {
  httplib::Request request;
  request.method = "GET";
  request.path = std::string(kApiRoot) + "events";
  httplib::Response response;
  std::string refusal;
  bool began = false;
  bool wanted = true;
  request.content_receiver = [&](const char* bytes, size_t size, uint64_t, uint64_t) {
    began = response.status == 200 && CheckApiVersion(endpoint_, response).ok();
    if (began) return wanted = take({bytes, size});
    refusal.append(bytes, size);
    return true;
  };
  const absl::Status outcome = Exchange(endpoint_, request, kStreamPatience, response);
  if (!wanted) return absl::OkStatus();
  if (began) return absl::UnavailableError("lost the connection to " + address());
  return outcome.ok() ? ErrorFromAnswer(response.status, refusal) : outcome;
}

absl::Status ServiceClient::Follow(const std::function<bool(const std::string&)>& take) const {
  std::string pending;
  return Stream([&](std::string_view bytes) {
    pending += bytes;
    const std::string start = "event: status\ndata: ";
    for (size_t end; (end = pending.find("\n\n")) != pending.npos; pending.erase(0, end + 2)) {
      const bool is_status = pending.starts_with(start);
      if (!take(is_status ? pending.substr(start.size(), end - start.size()) : "")) return false;
    }
    return true;
  });
}

absl::StatusOr<std::string> ServiceClient::Ask(const std::string& method, const std::string& route,
                                               const Parameters& parameters) const {
  ASSIGN_OR_RETURN(Answer answer, Request(method, kApiRoot + route, parameters));
  if (answer.status != 200) return ErrorFromAnswer(answer.status, answer.body);
  return std::move(answer.body);
}

absl::StatusOr<std::string> ServiceClient::StatusJson() const { return Ask("GET", "status"); }

bool ServiceClient::IsAgent() const {
  const auto says_so = [](const ApiJson& json) { return json.contains("agent"); };
  return endpoint_.is_url() && ReadAnswer(StatusJson().value_or(""), says_so).value_or(false);
}

absl::StatusOr<std::string> ServiceClient::Pull(const Origin& last) const {
  return Ask("GET", "capture",
             {{"capture", absl::StrCat(last.capture)}, {"after", absl::StrCat(last.number)}});
}

absl::StatusOr<std::string> ServiceClient::HistoryPath() const {
  ASSIGN_OR_RETURN(const std::string body, StatusJson());
  return ReadAnswer(body,
                    [](const ApiJson& json) { return TextOrEmpty(json.at("history").at("path")); });
}

absl::StatusOr<std::vector<SnapshotSummary>> ServiceClient::List() const {
  ASSIGN_OR_RETURN(const std::string body, Ask("GET", "snapshots"));
  return ReadAnswer(body, SummariesFrom);
}

absl::StatusOr<Snapshot> ServiceClient::Load(int64_t number, bool with_blocks) const {
  ASSIGN_OR_RETURN(
      const std::string extract,
      Ask("GET", "extract", {{"at", absl::StrCat(number)}, {"blocks", with_blocks ? "1" : "0"}}));
  ASSIGN_OR_RETURN(HistoryReader history, HistoryReader::OpenExtract(extract));
  return history.Load(number, with_blocks);
}

absl::StatusOr<int64_t> ServiceClient::TakeSnapshot(const std::string& name) const {
  ASSIGN_OR_RETURN(const std::string body, Ask("POST", "snapshots", {{"name", name}}));
  return ReadAnswer(body, [](const ApiJson& json) { return json.at("snapshot").get<int64_t>(); });
}

absl::Status ServiceClient::Add(pid_t pid) const {
  return Ask("POST", "add", {{"pid", absl::StrCat(pid)}}).status();
}

absl::Status ServiceClient::Remove(pid_t pid) const {
  return Ask("POST", "remove", {{"pid", absl::StrCat(pid)}}).status();
}

absl::Status ServiceClient::Quit() const {
  // A supervisor may start the next service at once, so it is this one's end that counts.
  const auto started = [this]() -> absl::StatusOr<std::string> {
    ASSIGN_OR_RETURN(const std::string body, StatusJson());
    return ReadAnswer(body, [](const ApiJson& json) { return TextOrEmpty(json.at("started")); });
  };
  ASSIGN_OR_RETURN(const std::string this_one, started());
  const Fd socket_file(open(address().c_str(), O_PATH | O_CLOEXEC));
  const auto runs = [&] {
    if (endpoint_.is_url()) {
      // A service that is stopping drops calls, and holds its port a little longer.
      const absl::StatusOr<std::string> now = started();
      return now.ok() ? *now == this_one : absl::IsAborted(now.status());
    }
    struct stat file;
    return fstat(socket_file.get(), &file) == 0 && file.st_nlink > 0 && ReachSocket(address()).ok();
  };
  RETURN_IF_ERROR(Ask("POST", "quit").status());
  for (const absl::Time deadline = absl::Now() + kSteeringPatience; absl::Now() < deadline;) {
    if (!runs()) return absl::OkStatus();
    absl::SleepFor(absl::Milliseconds(50));
  }
  return absl::DeadlineExceededError("the service was told to quit, but is still running");
}

}  // namespace mlbpf
