#include "http/connection.h"

#include <event2/event.h>
#include <sys/socket.h>

#include <memory>
#include <utility>

namespace mlbpf {

HttpConnection::HttpConnection(bufferevent* stream, const HttpLimits& limits)
    : stream_(stream), limits_(limits) {
  constexpr size_t kLargestWrite = 1 << 20;
  bufferevent_incref(stream);
  bufferevent_set_max_single_write(stream, kLargestWrite);
  // libevent's own limits leave out some parts of a request, such as the sizes of its chunks.
  input_counter_ = evbuffer_add_cb(
      bufferevent_get_input(stream),
      [](evbuffer*, const evbuffer_cb_info* change, void* self) {
        static_cast<HttpConnection*>(self)->CountInput(change->n_added);
      },
      this);
}

HttpConnection::~HttpConnection() {
  // A request outlives its connection until it has been answered.
  if (request_ != nullptr) evhttp_send_reply_end(request_);
  evbuffer_remove_cb_entry(bufferevent_get_input(stream_), input_counter_);
  bufferevent_decref(stream_);
}

void HttpConnection::CountInput(size_t bytes) {
  input_bytes_ += bytes;
  // It leaves room for libevent to refuse large headers or a large body with an answer.
  if (phase_ == Phase::kReading && !is_cut_off_ && input_bytes_ > 4 * limits_.request_bytes)
    CutOff();
}

bool HttpConnection::IsOver() const {
  bufferevent_event_cb on_event = nullptr;
  bufferevent_getcb(stream_, nullptr, nullptr, &on_event, nullptr);
  return on_event == nullptr && phase_ != Phase::kHandling;
}

size_t HttpConnection::Unsent() const {
  return evbuffer_get_length(bufferevent_get_output(stream_));
}

// A client may close its side once it has asked, and still wants the answer.
void HttpConnection::Begin(evhttp_request* request) {
  bufferevent_disable(stream_, EV_READ);
  request_ = request;
  phase_ = Phase::kHandling;
}

void HttpConnection::Reply(int status, std::string body) {
  const size_t bytes = body.size();
  // TLS takes a piece out of the buffer only once all of it is sent, and progress must show.
  constexpr size_t kPieceBytes = 64 << 10;
  using Held = std::shared_ptr<const std::string>;
  const Held held = std::make_shared<std::string>(std::move(body));
  for (size_t start = 0; start < bytes; start += kPieceBytes) {
    evbuffer_add_reference(
        evhttp_request_get_output_buffer(request_), held->data() + start,
        std::min(kPieceBytes, bytes - start),
        [](const void*, size_t, void* piece) { delete static_cast<Held*>(piece); }, new Held(held));
  }
  evhttp_send_reply(std::exchange(request_, nullptr), status, nullptr, nullptr);
  phase_ = Phase::kWriting;
  StartWriting(bytes);
}

void HttpConnection::StartStream(StreamSource source) {
  source_ = std::move(source);
  evhttp_send_reply_start(request_, HTTP_OK, nullptr);
  phase_ = Phase::kStreaming;
  StartWriting(0);
}

void HttpConnection::StartWriting(size_t bytes) {
  bufferevent_disable(stream_, EV_READ);
  answer_bytes_ = bytes;
  since_ = last_progress_ = Uptime();
}

void HttpConnection::Check(size_t other_answer_bytes) {
  const absl::Duration now = Uptime();
  if (phase_ == Phase::kReading && now - since_ > limits_.to_ask) CutOff();
  if (is_cut_off_ || phase_ == Phase::kReading || phase_ == Phase::kHandling) return;
  if (std::exchange(last_unsent_, Unsent()) != Unsent()) last_progress_ = now;
  if (phase_ == Phase::kStreaming && Unsent() == 0) {
    const std::string piece = source_();
    const std::unique_ptr<evbuffer, decltype(&evbuffer_free)> chunk(evbuffer_new(), evbuffer_free);
    evbuffer_add(chunk.get(), piece.data(), piece.size());
    evhttp_send_reply_chunk(request_, chunk.get());
    return StartWriting(piece.size());
  }
  const bool is_full = other_answer_bytes > limits_.answer_bytes;
  if (now - since_ > limits_.to_take_answer ||
      now - last_progress_ > (is_full ? limits_.to_pause_when_full : limits_.to_pause)) {
    CutOff();
  }
}

void HttpConnection::Stop() {
  limits_.to_take_answer = absl::Milliseconds(200);
  if (phase_ == Phase::kReading) CutOff();
  if (phase_ == Phase::kStreaming) EndStream();
}

void HttpConnection::EndStream() {
  evhttp_send_reply_end(std::exchange(request_, nullptr));
  phase_ = Phase::kWriting;
  StartWriting(0);
}

// libevent then meets the end of the stream, and frees the connection.
void HttpConnection::CutOff() {
  is_cut_off_ = true;
  shutdown(socket(), SHUT_RDWR);
  if (phase_ == Phase::kStreaming) EndStream();
}

}  // namespace mlbpf
