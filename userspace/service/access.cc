#include "service/access.h"

#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>

namespace mlbpf {

absl::Status PeerPolicy::Admit(int connection, const HttpRequest& request, bool) const {
  const Access access = access_of_(connection);
  if (access == Access::kNone)
    return absl::PermissionDeniedError("only root and the service's group may ask it");
  if (access == Access::kControl || request.method == "GET") return absl::OkStatus();
  return WithHint(absl::PermissionDeniedError("only root may control the service"),
                  "Run it with sudo.");
}

absl::StatusOr<Peer> PeerOf(int connection) {
  ucred credentials{};
  socklen_t size = sizeof credentials;
  if (getsockopt(connection, SOL_SOCKET, SO_PEERCRED, &credentials, &size) != 0) {
    return ErrnoError("cannot tell who is asking");
  }
  size = 0;
  getsockopt(connection, SOL_SOCKET, SO_PEERGROUPS, nullptr, &size);  // Fails, and gives the size.
  Peer peer{credentials.uid, std::vector<gid_t>(size / sizeof(gid_t))};
  if (getsockopt(connection, SOL_SOCKET, SO_PEERGROUPS, peer.groups.data(), &size) != 0) {
    return ErrnoError("cannot tell the groups of who is asking");
  }
  peer.groups.push_back(credentials.gid);
  return peer;
}

Access AccessOf(const Peer& peer, uid_t service_user, Readers readers) {
  if (peer.user == 0 || peer.user == service_user) return Access::kControl;
  return readers && std::ranges::count(peer.groups, *readers) > 0 ? Access::kRead : Access::kNone;
}

absl::Status ShareWith(Readers readers, const std::string& path, mode_t mode) {
  // In this order, so that the file's earlier group never has the new mode.
  if (readers && chown(path.c_str(), -1, *readers) != 0) {
    return ErrnoError("cannot give " + path + " to the group of readers");
  }
  if (chmod(path.c_str(), readers ? mode : mode & S_IRWXU) != 0) {
    return ErrnoError("cannot set the mode of " + path);
  }
  return absl::OkStatus();
}

absl::Status MakeDirectoryOf(const std::string& path) {
  const std::string directory = std::filesystem::path(path).parent_path();
  if (directory.empty() || access(directory.c_str(), F_OK) == 0) return absl::OkStatus();
  RETURN_IF_ERROR(MakeDirectoryOf(directory));
  // Whatever the umask, readers must get through it.
  if (mkdir(directory.c_str(), 0755) == 0 && chmod(directory.c_str(), 0755) == 0) {
    return absl::OkStatus();
  }
  return ErrnoError("cannot make the directory " + directory);
}

}  // namespace mlbpf
