// Asks a running service. An error that the service gives arrives with its message and hint.
//
//   const ServiceClient service(kDefaultSocket);
//   ASSIGN_OR_RETURN(const int64_t number, service.TakeSnapshot("before-upgrade"));
//   ASSIGN_OR_RETURN(const Snapshot snapshot, service.Load(number, /*with_blocks=*/true));
#pragma once

#include <sys/types.h>

#include <map>
#include <string>
#include <vector>

#include "analysis/summary.h"
#include "base/status.h"

namespace mlbpf {

class ServiceClient {
 public:
  explicit ServiceClient(std::string socket_path) : path_(std::move(socket_path)) {}

  // kUnavailable if nothing listens there.
  absl::Status Reach() const;

  absl::StatusOr<std::string> StatusJson() const;
  absl::StatusOr<std::string> HistoryPath() const;
  // As those of HistoryReader.
  absl::StatusOr<std::vector<SnapshotSummary>> List() const;
  absl::StatusOr<Snapshot> Load(int64_t number, bool with_blocks) const;

  absl::StatusOr<int64_t> TakeSnapshot(const std::string& name) const;
  absl::Status Add(pid_t pid) const;
  absl::Status Remove(pid_t pid) const;
  // Returns once the service has saved its last snapshot and given up its socket.
  absl::Status Quit() const;

 private:
  absl::StatusOr<std::string> Ask(
      const std::string& method, const std::string& route,
      const std::multimap<std::string, std::string>& parameters = {}) const;

  std::string path_;
};

}  // namespace mlbpf
