// One connection, plain or with TLS, that cannot keep its thread for longer than the limits allow.
#pragma once

#include <httplib.h>
#include <openssl/ssl.h>

#include <atomic>
#include <memory>
#include <string>
#include <string_view>

#include "absl/time/time.h"

namespace mlbpf {

struct HttpLimits {
  absl::Duration to_ask = absl::Seconds(5);           // With the TLS handshake.
  absl::Duration to_take_answer = absl::Seconds(60);  // Or one event of a stream.
  size_t request_bytes = 16 << 10;
  // Of the first line and of a Range header. The library matches those with regular expressions,
  // which take about 600 bytes of stack for each byte.
  size_t matched_line_bytes = 1 << 10;
  // While the answers on their way take more memory than this, a client may pause only briefly.
  size_t answer_bytes = 64 << 20;
  absl::Duration to_pause_when_full = absl::Seconds(2);
};

class LimitedStream : public httplib::Stream {
 public:
  // `connection` does not block. `tls` may be null. All streams of a server share `answer_bytes`.
  LimitedStream(int connection, int stop_fd, SSL_CTX* tls, const HttpLimits& limits,
                std::atomic<size_t>& answer_bytes);
  ~LimitedStream() override;

  bool is_readable() const override { return true; }
  // False once the server is stopping, which ends a stream of events.
  bool is_writable() const override;
  ssize_t read(char* bytes, size_t size) override;
  ssize_t write(const char* bytes, size_t size) override;

  void get_remote_ip_and_port(std::string&, int&) const override {}
  void get_local_ip_and_port(std::string&, int&) const override {}
  // The library asks only to compare it with FD_SETSIZE.
  socket_t socket() const override { return INVALID_SOCKET; }

 private:
  // False if they make a line too long.
  bool NoteLines(std::string_view bytes);
  // The event to wait for after a call gave `result`, or 0 if the connection is over.
  short Awaited(ssize_t result, short plain_event) const;
  // False if the deadline passes or the server stops.
  bool Wait(short event, absl::Duration deadline) const;

  const int connection_;
  const int stop_fd_;
  const std::unique_ptr<SSL, decltype(&SSL_free)> tls_;
  const HttpLimits& limits_;
  std::atomic<size_t>& answer_bytes_;
  const absl::Duration ask_by_;
  size_t room_;
  std::string line_;  // As far as it has come.
  bool in_first_line_ = true;
};

}  // namespace mlbpf
