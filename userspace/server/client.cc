#include "server/client.h"

#include <httplib.h>
#include <sys/stat.h>

#include <csignal>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "base/fd.h"
#include "server/json_text.h"
#include "server/protocol.h"
#include "store/history_reader.h"

namespace mlbpf {
namespace {

// A snapshot may have to scan large heaps first.
constexpr absl::Duration kSteeringPatience = absl::Minutes(10);
constexpr absl::Duration kReadingPatience = absl::Minutes(1);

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
                    .growing = one.at("growing_processes")});
    if (!one.at("lost_bytes").is_null()) list.back().lost_bytes = one["lost_bytes"].get<int64_t>();
  }
  return list;
}

}  // namespace

absl::Status ServiceClient::Reach() const {
  ASSIGN_OR_RETURN(const sockaddr_un address, UnixAddress(path_));
  const Fd probe(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  if (connect(probe.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) == 0) {
    return absl::OkStatus();
  }
  const int error = errno;
  if (error == ENOENT || error == ECONNREFUSED) {
    return WithHint(absl::UnavailableError("no service is running on " + path_),
                    "Start it with: systemctl start mlbpf, or: mlbpf --all-pids");
  }
  return WithHint(
      ErrnoError("cannot ask the service on " + path_, error),
      error == EACCES ? "Root steers it, and members of the group mlbpf may read." : "");
}

absl::StatusOr<std::string> ServiceClient::Ask(const std::string& method, const std::string& route,
                                               const httplib::Params& parameters) const {
  // The library would let a service that hangs up end this process without a word.
  const absl::Cleanup restore = [before = std::signal(SIGPIPE, SIG_IGN)] {
    std::signal(SIGPIPE, before);
  };
  httplib::Client client(path_, 80);
  client.set_address_family(AF_UNIX);
  const absl::Duration patience = method == "GET" ? kReadingPatience : kSteeringPatience;
  client.set_read_timeout(absl::ToInt64Seconds(patience));
  const std::string path = kApiRoot + route;
  const httplib::Headers headers = {{"Host", "localhost"}};
  httplib::Result answer = method == "GET" ? client.Get(path, parameters, headers)
                                           : client.Post(path, headers, parameters);
  if (!answer) {
    RETURN_IF_ERROR(Reach());  // The library does not say why it could not connect.
    return absl::AbortedError("the service on " + path_ + " did not answer");
  }
  if (answer->status != 200) return ErrorFromAnswer(answer->status, answer->body);
  return std::move(answer->body);
}

absl::StatusOr<std::string> ServiceClient::StatusJson() const { return Ask("GET", "status"); }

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
  // A supervisor may start the next service at once, so it is this socket's end that counts.
  const Fd socket_file(open(path_.c_str(), O_PATH | O_CLOEXEC));
  RETURN_IF_ERROR(Ask("POST", "quit").status());
  for (const absl::Time deadline = absl::Now() + kSteeringPatience; absl::Now() < deadline;) {
    struct stat file;
    if (fstat(socket_file.get(), &file) != 0 || file.st_nlink == 0 || !Reach().ok()) {
      return absl::OkStatus();
    }
    absl::SleepFor(absl::Milliseconds(50));
  }
  return absl::DeadlineExceededError("the service was told to quit, but is still running");
}

}  // namespace mlbpf
