#include "service/service_client.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/un.h>

#include <cstdint>
#include <cstring>
#include <memory>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "absl/time/clock.h"
#include "absl/time/time.h"
#include "base/fd.h"
#include "base/json_text.h"
#include "codec/api.h"
#include "http/address.h"
#include "http/client.h"
#include "http/errors.h"
#include "http/transport.h"
#include "model/snapshot.h"
#include "report/service_status.h"
#include "store/history_reader.h"
#include "tls/tls.h"

namespace mlbpf {
namespace {

// A snapshot may have to scan large heaps first.
constexpr absl::Duration kControlTimeout = absl::Minutes(10);
constexpr absl::Duration kReadingTimeout = absl::Minutes(1);
constexpr absl::Duration kStreamTimeout = absl::Seconds(10);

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
      error == EACCES ? "Root controls it, and members of the group mlbpf may read." : "");
}

bool UsesTls(const Endpoint& endpoint) { return endpoint.address.starts_with("https://"); }

absl::StatusOr<HostAndPort> PlaceOfUrl(const Endpoint& endpoint) {
  const std::string& url = endpoint.address;
  const std::string rest(absl::StripSuffix(url.substr(url.find("://") + 3), "/"));
  absl::StatusOr<HostAndPort> place = ParseHostAndPort(rest, UsesTls(endpoint) ? 443 : 80);
  if (place.ok() && (UsesTls(endpoint) || url.starts_with("http://"))) return place;
  return absl::InvalidArgumentError("'" + url + "' is not a URL like https://HOST:PORT");
}

absl::Status AddFailureHint(const Endpoint& endpoint, const absl::Status& error) {
  if (!endpoint.is_url()) RETURN_IF_ERROR(ReachSocket(endpoint.address));
  if (absl::IsUnavailable(error)) {
    return WithHint(error, "Check the host and the port, and that mlbpf runs there with --listen.");
  }
  if (!absl::IsAborted(error) || !endpoint.is_url()) return error;
  return WithHint(error, UsesTls(endpoint)
                             ? "If it has no certificate, its URL starts with http://"
                             : "If it has a certificate, its URL starts with https://");
}

absl::Status CheckApiVersion(const Endpoint& endpoint, const HttpAnswer& response) {
  const std::string theirs = response.headers.Get(kApiVersionHeader);
  // A proxy's own error has no version, and its status says more than that would.
  if (theirs == kApiVersion || (theirs.empty() && response.status != 200)) return absl::OkStatus();
  if (theirs.empty()) return absl::FailedPreconditionError(endpoint.address + " is not mlbpf");
  return WithHint(absl::FailedPreconditionError(absl::StrCat(
                      "the service on ", endpoint.address, " is mlbpf ",
                      response.headers.Get(kVersionHeader), " with API v", theirs,
                      ", but this is mlbpf ", MLBPF_VERSION, " with API v", kApiVersion)),
                  "Use the same version on both sides.");
}

absl::StatusOr<HttpAnswer> AskEndpoint(const Endpoint& endpoint, HttpCall call) {
  auto transport = std::make_shared<Transport>();
  call.address = endpoint.address;
  if (endpoint.is_url()) {
    ASSIGN_OR_RETURN(const HostAndPort place, PlaceOfUrl(endpoint));
    call.sockets = ResolveHost(place, /*looks_up_names=*/true).value_or(call.sockets);
    call.headers["Host"] = place.ToString();
    if (!endpoint.token.empty()) call.headers["Authorization"] = "Bearer " + endpoint.token;
    if (UsesTls(endpoint)) {
      ASSIGN_OR_RETURN(transport, MakeTlsClient(place.host, endpoint.ca_path, endpoint.address));
    }
  } else {
    ASSIGN_OR_RETURN(const sockaddr_un address, UnixAddress(endpoint.address));
    call.sockets = {{.size = sizeof address}};
    std::memcpy(&call.sockets[0].storage, &address, sizeof address);
    call.headers["Host"] = "localhost";
  }
  call.transport = transport.get();
  absl::StatusOr<HttpAnswer> answer = CallServer(call);
  if (!answer.ok()) return AddFailureHint(endpoint, answer.status());
  RETURN_IF_ERROR(CheckApiVersion(endpoint, *answer));
  return answer;
}

}  // namespace

absl::Status CheckEndpoint(const Endpoint& endpoint) {
  return endpoint.is_url() ? PlaceOfUrl(endpoint).status() : absl::OkStatus();
}

absl::StatusOr<HttpAnswer> ServiceClient::Request(const std::string& method,
                                                  const std::string& path,
                                                  const HttpParameters& parameters,
                                                  std::optional<absl::Duration> timeout) const {
  return AskEndpoint(endpoint_, {.method = method,
                                 .path = path,
                                 .parameters = parameters,
                                 .timeout = timeout.value_or(method == "GET" ? kReadingTimeout
                                                                             : kControlTimeout)});
}

absl::Status ServiceClient::Stream(const std::function<bool(std::string_view)>& take) const {
  bool began = false;
  bool wanted = true;
  const auto on_progress = [&](HttpAnswer& answer) {
    began = answer.status == 200 && CheckApiVersion(endpoint_, answer).ok();
    if (began && !answer.body.empty()) wanted = take(std::exchange(answer.body, {}));
    return wanted;
  };
  const absl::StatusOr<HttpAnswer> answer =
      AskEndpoint(endpoint_, {.method = "GET",
                              .path = std::string(kApiRoot) + "events",
                              .timeout = kStreamTimeout,
                              .on_progress = on_progress});
  if (!wanted) return absl::OkStatus();
  if (began) return absl::UnavailableError("lost the connection to " + address());
  return answer.ok() ? ErrorFromAnswer(answer->status, answer->body) : answer.status();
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
                                               const HttpParameters& parameters) const {
  ASSIGN_OR_RETURN(HttpAnswer answer, Request(method, kApiRoot + route, parameters));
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

absl::StatusOr<Snapshot> ServiceClient::Load(int64_t number, bool with_blocks,
                                             const FrameNamer& namer) const {
  ASSIGN_OR_RETURN(
      const std::string extract,
      Ask("GET", "extract", {{"at", absl::StrCat(number)}, {"blocks", with_blocks ? "1" : "0"}}));
  ASSIGN_OR_RETURN(HistoryReader history, HistoryReader::OpenExtract(extract));
  return history.Load(number, with_blocks, namer);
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
  for (const absl::Time deadline = absl::Now() + kControlTimeout; absl::Now() < deadline;) {
    if (!runs()) return absl::OkStatus();
    absl::SleepFor(absl::Milliseconds(50));
  }
  return absl::DeadlineExceededError("the service was told to quit, but is still running");
}

}  // namespace mlbpf
