#include "agent/listener.h"

#include <arpa/inet.h>
#include <event2/buffer.h>
#include <event2/bufferevent.h>
#include <event2/event.h>
#include <event2/http.h>
#include <event2/keyvalq_struct.h>
#include <event2/listener.h>
#include <sys/eventfd.h>

#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "api/protocol.h"
#include "api/token.h"

namespace mlbpf {
namespace {

constexpr int kLargestRequest = 4096;
// For an answer that is on its way when the agent ends.
constexpr timeval kFarewell = {0, 200'000};

std::string OrEmpty(const char* text) { return text == nullptr ? "" : text; }

}  // namespace

AgentListener::AgentListener()
    : stop_(eventfd(0, EFD_CLOEXEC)),
      loop_(event_base_new(), event_base_free),
      http_(evhttp_new(loop_.get()), evhttp_free) {}

AgentListener::~AgentListener() {
  eventfd_write(stop_.get(), 1);
  if (thread_.joinable()) thread_.join();
}

absl::StatusOr<std::unique_ptr<AgentListener>> AgentListener::Open(const AgentPort& port) {
  if (port.token.empty()) {
    return WithHint(
        absl::InvalidArgumentError("--listen needs a token: add --token-file FILE"),
        "Make one with: (umask 077; head -c 16 /dev/urandom | md5sum | head -c 32 > FILE)");
  }
  ASSIGN_OR_RETURN(HostAndPort place, ParseHostAndPort(port.address));
  // The port is at the same place in both.
  union {
    sockaddr any;
    sockaddr_in four;
    sockaddr_in6 six = {};
  } address;
  int size = sizeof address;
  if (evutil_parse_sockaddr_port(place.host.c_str(), &address.any, &size) != 0) {
    return absl::InvalidArgumentError("the agent needs an address in numbers, not " + place.host);
  }
  address.four.sin_port = htons(place.port);
  if (!port.plain_http && !place.host.starts_with("127.") && place.host != "::1") {
    return WithHint(absl::InvalidArgumentError(
                        port.address + " is not on loopback, so plain HTTP would show the token"),
                    "Add --plain-http on a network you trust, or reach loopback through a tunnel.");
  }
  std::unique_ptr<AgentListener> self(new AgentListener);
  evconnlistener* socket = evconnlistener_new_bind(
      self->loop_.get(), nullptr, nullptr,
      LEV_OPT_REUSEABLE | LEV_OPT_CLOSE_ON_EXEC | LEV_OPT_CLOSE_ON_FREE, -1, &address.any, size);
  if (socket == nullptr) return ErrnoError("cannot listen on " + port.address);
  evhttp_set_timeout(self->http_.get(), port.patience_seconds);
  evhttp_bind_listener(self->http_.get(), socket);
  socklen_t bound_size = sizeof address;
  getsockname(evconnlistener_get_fd(socket), &address.any, &bound_size);
  place.port = ntohs(address.four.sin_port);
  self->url_ = "http://" + place.Spelling();
  self->token_ = port.token;
  return self;
}

void AgentListener::Start(Routes routes) {
  routes_ = std::move(routes);
  evhttp_set_max_headers_size(http_.get(), kLargestRequest);
  evhttp_set_max_body_size(http_.get(), kLargestRequest);
  evhttp_set_gencb(
      http_.get(),
      [](evhttp_request* request, void* self) {
        static_cast<AgentListener*>(self)->Reply(request);
      },
      this);
  event_base_once(
      loop_.get(), stop_.get(), EV_READ,
      [](int, short, void* loop) {
        event_base_loopexit(static_cast<event_base*>(loop), &kFarewell);
      },
      loop_.get(), nullptr);
  thread_ = std::thread(event_base_dispatch, loop_.get());
}

absl::StatusOr<std::string> AgentListener::Answer(evhttp_request* request,
                                                  const char*& type) const {
  const std::string given = TokenIn(
      OrEmpty(evhttp_find_header(evhttp_request_get_input_headers(request), "Authorization")));
  if (!IsSameSecret(given, token_)) return RefuseToken(given);

  const evhttp_uri* uri = evhttp_request_get_evhttp_uri(request);
  const std::string path = OrEmpty(evhttp_uri_get_path(uri));
  const evhttp_cmd_type method = evhttp_request_get_command(request);
  const auto route = routes_.find(absl::StrCat(method == EVHTTP_REQ_GET    ? "GET "
                                               : method == EVHTTP_REQ_POST ? "POST "
                                                                           : "",
                                               absl::StripPrefix(path, kApiRoot)));
  if (route == routes_.end()) {
    return WithHint(absl::NotFoundError("this is an agent, which only captures"),
                    "Pull its snapshots into a history with: mlbpf --connect URL -o FILE");
  }
  evkeyvalq query = {};
  if (evhttp_parse_query_str(OrEmpty(evhttp_uri_get_query(uri)).c_str(), &query) != 0) {
    return absl::InvalidArgumentError("the query is malformed");
  }
  Parameters parameters;
  for (const evkeyval* pair = query.tqh_first; pair != nullptr; pair = pair->next.tqe_next)
    parameters[pair->key] = pair->value;
  evhttp_clear_headers(&query);
  type = route->second.type;
  return route->second.answer(parameters);
}

void AgentListener::Reply(evhttp_request* request) const {
  const char* type = nullptr;
  absl::StatusOr<std::string> answer = Answer(request, type);
  evkeyvalq* headers = evhttp_request_get_output_headers(request);
  evhttp_add_header(headers, "Content-Type", answer.ok() ? type : kJsonType);
  evhttp_add_header(headers, kVersionHeader, MLBPF_VERSION);
  evhttp_add_header(headers, kApiVersionHeader, kApiVersion);
  evhttp_add_header(headers, "Connection", "close");
  const int status = answer.ok() ? 200 : HttpStatusOf(answer.status());
  const std::string body = answer.ok() ? *std::move(answer) : ErrorBody(answer.status());
  evbuffer_add(evhttp_request_get_output_buffer(request), body.data(), body.size());
  // Timeouts count from the time that the loop has cached, and the answer may have taken long.
  event_base_update_cache_time(loop_.get());
  bufferevent* stream = evhttp_connection_get_bufferevent(evhttp_request_get_connection(request));
  evhttp_send_reply(request, status, nullptr, nullptr);
  // The client has no more to say, so the timeout for reading would cut a long answer off.
  bufferevent_disable(stream, EV_READ);
}

}  // namespace mlbpf
