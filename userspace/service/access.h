// Who may do what with the service. Root controls it, one group reads, and nobody else gets
// anything.
#pragma once

#include <sys/types.h>

#include <functional>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "base/status.h"
#include "http/access_policy.h"
#include "http/message.h"

namespace mlbpf {

enum class Access { kNone, kRead, kControl };

// Admits the clients of a Unix socket, given what each may do.
class PeerPolicy : public AccessPolicy {
 public:
  explicit PeerPolicy(std::function<Access(int connection)> access_of)
      : access_of_(std::move(access_of)) {}

  // Each kind of access is a party, so that readers cannot crowd root out.
  std::string PartyOf(int connection) const override {
    return std::to_string(static_cast<int>(access_of_(connection)));
  }
  absl::Status Admit(int connection, const HttpRequest& request, bool is_public) const override;

 private:
  const std::function<Access(int connection)> access_of_;
};

// The group that may read. Absent where there is none of that name.
using Readers = std::optional<gid_t>;
// It may block, as it asks the directory services.

struct Peer {
  uid_t user = 0;
  std::vector<gid_t> groups;  // The primary one too.
};

// As the kernel recorded it when the other end of a Unix socket connected.
absl::StatusOr<Peer> PeerOf(int connection);

// The user who runs the service controls it as root does, since they could kill it anyway.
Access AccessOf(const Peer& peer, uid_t service_user, Readers readers);

// Gives a file to the readers with `mode`, or without readers to its owner alone.
absl::Status ShareWith(Readers readers, const std::string& path, mode_t mode);

// Makes the directory that will hold `path`, unless it exists.
absl::Status MakeDirectoryOf(const std::string& path);

}  // namespace mlbpf
