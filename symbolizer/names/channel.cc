#include "symbolizer/names/channel.h"

#include <poll.h>
#include <sys/socket.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <span>

#include "base/clock.h"

namespace mlbpf {
namespace {

constexpr uint64_t kMaxMessageBytes = 512 << 20;

struct OneDescriptor {
  alignas(cmsghdr) char bytes[CMSG_SPACE(sizeof(int))] = {};

  void AttachTo(msghdr& message) {
    message.msg_control = bytes;
    message.msg_controllen = sizeof bytes;
  }
};

// Judges the result of a transfer, and waits if the socket was not ready. Gives the bytes moved.
absl::StatusOr<size_t> Progress(ssize_t result, pollfd awaited, uint64_t deadline) {
  if (result > 0) return result;
  if (result == 0 || (errno != EAGAIN && errno != EINTR)) {
    return absl::AbortedError("the ELF reader crashed or ran out of memory");
  }
  const uint64_t now = MonotonicNanos();
  if (now >= deadline) return absl::DeadlineExceededError("the ELF reader took too long");
  const uint64_t milliseconds = (deadline - now) / 1'000'000 + 1;
  poll(&awaited, 1, static_cast<int>(std::min<uint64_t>(milliseconds, INT32_MAX)));
  return 0;
}

absl::Status Send(int socket, std::string_view bytes, int file, uint64_t deadline) {
  while (!bytes.empty()) {
    iovec data = {const_cast<char*>(bytes.data()), bytes.size()};
    msghdr message = {.msg_iov = &data, .msg_iovlen = 1};
    OneDescriptor control;
    if (file >= 0) {
      control.AttachTo(message);
      cmsghdr* header = CMSG_FIRSTHDR(&message);
      *header = {CMSG_LEN(sizeof file), SOL_SOCKET, SCM_RIGHTS};
      memcpy(CMSG_DATA(header), &file, sizeof file);
    }
    const ssize_t result = sendmsg(socket, &message, MSG_NOSIGNAL | MSG_DONTWAIT);
    ASSIGN_OR_RETURN(const size_t sent, Progress(result, {socket, POLLOUT}, deadline));
    if (sent > 0) file = -1;
    bytes.remove_prefix(sent);
  }
  return absl::OkStatus();
}

absl::Status Receive(int socket, std::span<char> bytes, Fd* file, uint64_t deadline) {
  while (!bytes.empty()) {
    iovec data = {bytes.data(), bytes.size()};
    msghdr message = {.msg_iov = &data, .msg_iovlen = 1};
    OneDescriptor control;
    if (file != nullptr) control.AttachTo(message);
    const ssize_t result = recvmsg(socket, &message, MSG_CMSG_CLOEXEC | MSG_DONTWAIT);
    ASSIGN_OR_RETURN(const size_t received, Progress(result, {socket, POLLIN}, deadline));
    if (const cmsghdr* header = received > 0 ? CMSG_FIRSTHDR(&message) : nullptr) {
      int fd = -1;
      memcpy(&fd, CMSG_DATA(header), sizeof fd);
      file->Reset(fd);
    }
    bytes = bytes.subspan(received);
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status SendMessage(int socket, std::string_view message, int file, uint64_t deadline) {
  const uint64_t size = message.size();
  RETURN_IF_ERROR(
      Send(socket, {reinterpret_cast<const char*>(&size), sizeof size}, file, deadline));
  return Send(socket, message, -1, deadline);
}

absl::StatusOr<std::string> ReceiveMessage(int socket, Fd* file, uint64_t deadline) {
  uint64_t size = 0;
  RETURN_IF_ERROR(Receive(socket, {reinterpret_cast<char*>(&size), sizeof size}, file, deadline));
  if (size > kMaxMessageBytes) return absl::AbortedError("the ELF reader's answer is too large");
  std::string message(size, '\0');
  RETURN_IF_ERROR(Receive(socket, message, nullptr, deadline));
  return message;
}

}  // namespace mlbpf
