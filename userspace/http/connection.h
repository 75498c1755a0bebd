// One connection of an HttpServer, which it holds to the limits. Only the server's loop uses it.
#pragma once

#include <event2/buffer.h>
#include <event2/bufferevent.h>
#include <event2/http.h>

#include <functional>
#include <optional>
#include <string>

#include "absl/time/time.h"
#include "base/clock.h"

namespace mlbpf {

struct HttpLimits {
  absl::Duration to_ask = absl::Seconds(5);            // This includes the TLS handshake.
  absl::Duration to_take_answer = absl::Seconds(60);   // It also holds for each event of a stream.
  absl::Duration to_pause = absl::InfiniteDuration();  // For so long a client may take nothing.
  size_t request_bytes = 16 << 10;
  size_t target_bytes = 1 << 10;  // This holds for the path with its query, and for a Range header.
  // While the other answers on their way take more memory than this, a client may pause only
  // briefly.
  size_t answer_bytes = 64 << 20;
  absl::Duration to_pause_when_full = absl::Seconds(2);
  size_t connections_of_one_party = 64;
  size_t connections = 256;
};

// Gives the next piece of a stream, or nothing if there is none yet. It must not block.
using StreamSource = std::function<std::string()>;

// libevent's server tells of no connection before its request is whole, and has no limit on the
// time that a request or an answer takes. So this class keeps a reference to the connection's
// stream.
class HttpConnection {
 public:
  HttpConnection(bufferevent* stream, const HttpLimits& limits);
  HttpConnection(const HttpConnection&) = delete;
  ~HttpConnection();

  int socket() const { return bufferevent_getfd(stream_); }
  bool is_cut_off() const { return is_cut_off_; }
  // libevent has let go of it, and no handler is at work for it.
  bool IsOver() const;
  // This is the memory that its unsent answer holds.
  size_t AnswerBytes() const { return Unsent() > 0 ? answer_bytes_ : 0; }

  // Takes a whole request, which must get one of the next two.
  void Begin(evhttp_request* request);
  void Reply(int status, std::string body);
  void StartStream(StreamSource source);

  // Feeds its stream, and cuts it off if it has passed a limit. Call it often.
  void Check(size_t other_answer_bytes);
  // The server is ending. An answer that is under way gets a moment to go out.
  void Stop();
  void CutOff();

  std::optional<std::string> party;  // It is set once the connection has been admitted.

 private:
  enum class Phase { kReading, kHandling, kWriting, kStreaming };

  size_t Unsent() const;
  void CountInput(size_t bytes);
  void StartWriting(size_t bytes);
  void EndStream();

  bufferevent* const stream_;
  HttpLimits limits_;
  evbuffer_cb_entry* input_counter_ = nullptr;
  size_t input_bytes_ = 0;
  Phase phase_ = Phase::kReading;
  evhttp_request* request_ = nullptr;  // It is set until the answer has been handed to libevent.
  StreamSource source_;
  bool is_cut_off_ = false;
  absl::Duration since_ = Uptime();  // It began to read or write then.
  absl::Duration last_progress_;
  size_t last_unsent_ = 0;
  size_t answer_bytes_ = 0;
};

}  // namespace mlbpf
