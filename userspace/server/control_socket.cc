#include "server/control_socket.h"

#include <poll.h>
#include <sys/eventfd.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include <future>
#include <list>
#include <map>

#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "server/protocol.h"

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

bool HasEnded(const std::future<void>& call) {
  return call.wait_for(std::chrono::seconds(0)) == std::future_status::ready;
}

}  // namespace

absl::StatusOr<std::unique_ptr<ControlSocket>> ControlSocket::Claim(const std::string& path,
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
      listener_(std::move(listener)),
      stop_(eventfd(0, EFD_CLOEXEC)) {}

ControlSocket::~ControlSocket() {
  Stop();
  unlink(path_.c_str());
}

void ControlSocket::Start(Serve serve) {
  acceptor_ = std::thread([this, serve = std::move(serve)] { Accept(serve); });
}

void ControlSocket::Stop() {
  eventfd_write(stop_.get(), 1);
  if (acceptor_.joinable()) acceptor_.join();
}

void ControlSocket::Accept(const Serve& serve) {
  // Destroying one of these futures waits for its thread.
  std::map<Access, std::list<std::future<void>>> calls;
  while (true) {
    pollfd sources[] = {{stop_.get(), POLLIN}, {listener_.get(), POLLIN}};
    poll(sources, std::size(sources), -1);
    if (sources[0].revents != 0) return;
    Fd connection(accept4(listener_.get(), nullptr, nullptr, SOCK_CLOEXEC));
    if (!connection.valid()) {
      absl::SleepFor(absl::Milliseconds(100));  // Out of descriptors, the socket stays readable.
      continue;
    }
    const absl::StatusOr<Peer> peer = PeerOf(connection.get());
    const Access access = peer.ok() ? AccessOf(*peer, geteuid(), readers_) : Access::kNone;
    std::list<std::future<void>>& alike = calls[access];
    alike.remove_if(HasEnded);
    if (alike.size() >= kMostConnections) continue;
    try {
      alike.push_back(std::async(
          std::launch::async, [&, access](Fd own) { serve(own.get(), access, stop_.get()); },
          std::move(connection)));
    } catch (const std::system_error&) {
      continue;  // No thread could be had. The capture matters more than this client.
    }
  }
}

}  // namespace mlbpf
