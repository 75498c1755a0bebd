#include "service/control_socket.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include <utility>

#include "absl/strings/str_cat.h"
#include "codec/api.h"
#include "http/address.h"

namespace mlbpf {
namespace {

// The file stays when the service ends: were it deleted, two services could each lock their own.
absl::StatusOr<Fd> LockSocketPath(const std::string& path) {
  ASSIGN_OR_RETURN(Fd lock, OpenFile(path + ".lock", O_RDWR | O_CREAT | O_NOFOLLOW, 0600));
  const struct flock whole = {.l_type = F_WRLCK, .l_whence = SEEK_SET};
  if (fcntl(lock.get(), F_SETLK, &whole) == 0) return lock;
  if (errno != EAGAIN && errno != EACCES) return ErrnoError("cannot lock " + path + ".lock");
  struct flock holder = whole;
  fcntl(lock.get(), F_GETLK, &holder);
  return WithHint(absl::FailedPreconditionError(absl::StrCat(
                      "a service is already running on ", path,
                      holder.l_pid > 0 ? absl::StrCat(", as pid ", holder.l_pid) : "")),
                  "Ask it with mlbpf status, or give this one its own --socket and -o.");
}

absl::Status RemoveStaleSocket(const sockaddr_un& address) {
  const std::string path = address.sun_path;
  struct stat file;
  if (lstat(path.c_str(), &file) != 0) return absl::OkStatus();
  if (!S_ISSOCK(file.st_mode)) {
    return absl::FailedPreconditionError(path + " exists, and is not a socket");
  }
  const Fd probe(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  if (connect(probe.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) == 0 ||
      errno != ECONNREFUSED) {
    return absl::FailedPreconditionError("another program is using the socket " + path);
  }
  return unlink(path.c_str()) == 0 ? absl::OkStatus() : ErrnoError("cannot replace " + path);
}

}  // namespace

absl::StatusOr<std::unique_ptr<ControlSocket>> ControlSocket::Create(const std::string& path,
                                                                     Readers readers) {
  ASSIGN_OR_RETURN(const sockaddr_un address, UnixAddress(path));
  RETURN_IF_ERROR(MakeDirectoryOf(path));
  ASSIGN_OR_RETURN(Fd lock, LockSocketPath(path));
  RETURN_IF_ERROR(RemoveStaleSocket(address));
  Fd listener(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  if (bind(listener.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0) {
    return ErrnoError("cannot make the socket " + path);
  }
  std::unique_ptr<ControlSocket> control(
      new ControlSocket(path, readers, std::move(lock), std::move(listener)));
  // Nobody can connect before the listen.
  RETURN_IF_ERROR(ShareWith(readers, path, 0660));
  if (listen(control->listener_.get(), SOMAXCONN) != 0) {
    return ErrnoError("cannot listen on " + path);
  }
  return control;
}

ControlSocket::ControlSocket(std::string path, Readers readers, Fd lock, Fd listener)
    : path_(std::move(path)),
      readers_(readers),
      lock_(std::move(lock)),
      listener_(std::move(listener)) {
  const auto access_of = [this](int connection) {
    const absl::StatusOr<Peer> peer = PeerOf(connection);
    return peer.ok() ? AccessOf(*peer, geteuid(), readers_.load()) : Access::kNone;
  };
  // A client takes a socket that refuses it for that of a service that has stopped, so this one
  // outlives the server's copy.
  server_ = std::make_unique<HttpServer>(
      Fd(fcntl(listener_.get(), F_DUPFD_CLOEXEC, 0)), std::make_unique<PeerPolicy>(access_of),
      HttpServer::Options{.url = path_, .headers = VersionHeaders()});
}

ControlSocket::~ControlSocket() {
  Stop();
  unlink(path_.c_str());
}

absl::Status ControlSocket::SetReaders(Readers readers) {
  readers_ = readers;
  return ShareWith(readers, path_, 0660);
}

}  // namespace mlbpf
