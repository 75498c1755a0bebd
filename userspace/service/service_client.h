// Asks a running service. An error that the service gives arrives with its message and hint.
//
//   const ServiceClient service(kDefaultSocket);
//   ASSIGN_OR_RETURN(const int64_t number, service.TakeSnapshot("before-upgrade"));
//   ASSIGN_OR_RETURN(const Snapshot snapshot, service.Load(number, /*with_blocks=*/true));
#pragma once

#include <sys/types.h>

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "analysis/summary.h"
#include "base/status.h"
#include "http/message.h"
#include "store/history_reader.h"

namespace mlbpf {

struct Endpoint {
  std::string address;  // A socket's path, or a URL.
  std::string token;
  std::string ca_path;  // The certificates to trust. Empty for the system's.

  bool is_url() const { return address.find("://") != address.npos; }
};

// Refuses a URL that is not like https://HOST:PORT.
absl::Status CheckEndpoint(const Endpoint& endpoint);

// Any number of threads may use it. Where no service can be reached, the error is kUnavailable.
class ServiceClient {
 public:
  explicit ServiceClient(std::string socket_path) : endpoint_{std::move(socket_path)} {}
  explicit ServiceClient(Endpoint endpoint) : endpoint_(std::move(endpoint)) {}

  const std::string& address() const { return endpoint_.address; }

  // Whatever the service answers to a whole path, such as "/api/v1/status". Also its errors.
  absl::StatusOr<HttpAnswer> Request(const std::string& method, const std::string& path,
                                     const HttpParameters& parameters = {},
                                     std::optional<absl::Duration> timeout = std::nullopt) const;
  // Hands over the bytes of the stream of events as they come, which is about once a second or
  // more. It succeeds when `take` gives false, and fails when the stream ends or falls silent.
  absl::Status Stream(const std::function<bool(std::string_view bytes)>& take) const;
  // The same, but with the JSON of each status, or an empty text for a mere heartbeat.
  absl::Status Follow(const std::function<bool(const std::string& status)>& take) const;

  absl::StatusOr<std::string> StatusJson() const;
  bool IsAgent() const;
  // From an agent: a capture with the snapshots that it holds after `last`.
  absl::StatusOr<std::string> Pull(const Origin& last) const;
  absl::StatusOr<std::string> HistoryPath() const;
  // As those of HistoryReader.
  absl::StatusOr<std::vector<SnapshotSummary>> List() const;
  absl::StatusOr<Snapshot> Load(int64_t number, bool with_blocks,
                                const FrameNamer& namer = {}) const;

  absl::StatusOr<int64_t> TakeSnapshot(const std::string& name) const;
  absl::Status Add(pid_t pid) const;
  absl::Status Remove(pid_t pid) const;
  // Returns once the service has saved its last snapshot and given up its socket.
  absl::Status Quit() const;

 private:
  // The body of a successful answer to a route of the API.
  absl::StatusOr<std::string> Ask(const std::string& method, const std::string& route,
                                  const HttpParameters& parameters = {}) const;

  Endpoint endpoint_;
};

}  // namespace mlbpf
