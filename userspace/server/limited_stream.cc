#include "server/limited_stream.h"

#include <openssl/err.h>
#include <poll.h>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/match.h"
#include "base/clock.h"

namespace mlbpf {
namespace {

constexpr size_t kLargestWrite = 1 << 20;

}  // namespace

LimitedStream::LimitedStream(int connection, int stop_fd, SSL_CTX* tls, const HttpLimits& limits,
                             std::atomic<size_t>& answer_bytes)
    : connection_(connection),
      stop_fd_(stop_fd),
      tls_(tls == nullptr ? nullptr : SSL_new(tls), SSL_free),
      limits_(limits),
      answer_bytes_(answer_bytes),
      ask_by_(Uptime() + limits.to_ask),
      room_(limits.request_bytes) {
  if (tls == nullptr) return;
  if (tls_ == nullptr) throw std::bad_alloc();
  SSL_set_fd(tls_.get(), connection);
  SSL_set_accept_state(tls_.get());  // The first read shakes hands.
}

LimitedStream::~LimitedStream() {
  if (tls_ != nullptr) SSL_shutdown(tls_.get());
}

bool LimitedStream::is_writable() const {
  pollfd stop = {stop_fd_, POLLIN};
  return poll(&stop, 1, 0) <= 0;
}

ssize_t LimitedStream::read(char* bytes, size_t size) {
  size = std::min(size, room_);
  while (size > 0 && Uptime() < ask_by_) {
    ERR_clear_error();
    const ssize_t count = tls_ ? SSL_read(tls_.get(), bytes, static_cast<int>(size))
                               : recv(connection_, bytes, size, MSG_DONTWAIT);
    if (count > 0) {
      room_ -= count;
      if (NoteLines({bytes, static_cast<size_t>(count)})) return count;
      room_ = 0;
      break;
    }
    const short event = Awaited(count, POLLIN);
    if (event == 0 || !Wait(event, ask_by_)) break;
  }
  return -1;
}

ssize_t LimitedStream::write(const char* bytes, size_t size) {
  answer_bytes_ += size;
  const absl::Cleanup release = [&] { answer_bytes_ -= size; };
  const absl::Duration take_by = Uptime() + limits_.to_take_answer;
  for (size_t sent = 0; sent < size;) {
    const size_t part = std::min(size - sent, kLargestWrite);
    ERR_clear_error();
    const ssize_t count = tls_ ? SSL_write(tls_.get(), bytes + sent, static_cast<int>(part))
                               : send(connection_, bytes + sent, part, MSG_DONTWAIT | MSG_NOSIGNAL);
    if (count > 0) {
      sent += count;
      continue;
    }
    const short event = Awaited(count, POLLOUT);
    if (event == 0) return -1;
    while (!Wait(event, std::min(take_by, Uptime() + limits_.to_pause_when_full))) {
      const bool full = answer_bytes_ - size > limits_.answer_bytes;
      if (full || !is_writable() || Uptime() >= take_by) return -1;
    }
  }
  return static_cast<ssize_t>(size);
}

bool LimitedStream::NoteLines(std::string_view bytes) {
  for (const char byte : bytes) {
    line_ += byte;
    const bool matched = in_first_line_ || absl::StartsWithIgnoreCase(line_, "Range");
    if (matched && line_.size() > limits_.matched_line_bytes) return false;
    if (byte != '\n') continue;
    line_.clear();
    in_first_line_ = false;
  }
  return true;
}

short LimitedStream::Awaited(ssize_t result, short plain_event) const {
  if (tls_ == nullptr) return result < 0 && errno == EAGAIN ? plain_event : 0;
  const int error = SSL_get_error(tls_.get(), static_cast<int>(result));
  if (error == SSL_ERROR_WANT_READ) return POLLIN;
  return error == SSL_ERROR_WANT_WRITE ? POLLOUT : 0;
}

bool LimitedStream::Wait(short event, absl::Duration deadline) const {
  const absl::Duration left = deadline - Uptime();
  if (left <= absl::ZeroDuration()) return false;
  pollfd sources[] = {{connection_, event}, {stop_fd_, POLLIN}};
  const timespec wait = absl::ToTimespec(left);
  TEMP_FAILURE_RETRY(ppoll(sources, std::size(sources), &wait, nullptr));
  return sources[0].revents != 0;
}

}  // namespace mlbpf
