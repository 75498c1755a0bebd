#include "http/server.h"

#include <event2/buffer.h>
#include <event2/keyvalq_struct.h>
#include <sys/eventfd.h>

#include <algorithm>
#include <csignal>
#include <cstdint>
#include <cstring>

#include "base/worker_pool.h"

namespace mlbpf {
namespace {

constexpr timeval kSweepInterval = {0, 50'000};

constexpr std::pair<evhttp_cmd_type, const char*> kMethods[] = {
    {EVHTTP_REQ_GET, "GET"},    {EVHTTP_REQ_POST, "POST"},     {EVHTTP_REQ_HEAD, "HEAD"},
    {EVHTTP_REQ_PUT, "PUT"},    {EVHTTP_REQ_DELETE, "DELETE"}, {EVHTTP_REQ_OPTIONS, "OPTIONS"},
    {EVHTTP_REQ_PATCH, "PATCH"}};

absl::Status AddParameters(const char* query, HttpParameters& parameters) {
  evkeyvalq pairs = {};
  if (query == nullptr) return absl::OkStatus();
  if (evhttp_parse_query_str(query, &pairs) != 0)
    return absl::InvalidArgumentError("the query is malformed");
  for (const evkeyval* pair = pairs.tqh_first; pair != nullptr; pair = pair->next.tqe_next) {
    parameters.emplace(pair->key, pair->value);
  }
  evhttp_clear_headers(&pairs);
  return absl::OkStatus();
}

absl::StatusOr<HttpRequest> ReadRequest(evhttp_request* raw) {
  HttpRequest request;
  for (const auto& [method, name] : kMethods) {
    if (method == evhttp_request_get_command(raw)) request.method = name;
  }
  const evhttp_uri* uri = evhttp_request_get_evhttp_uri(raw);
  if (const char* path = evhttp_uri_get_path(uri)) request.path = path;
  for (const evkeyval* header = evhttp_request_get_input_headers(raw)->tqh_first; header != nullptr;
       header = header->next.tqe_next) {
    request.headers.Add(header->key, header->value);
  }
  RETURN_IF_ERROR(AddParameters(evhttp_uri_get_query(uri), request.parameters));
  if (request.headers.Get("Content-Type").starts_with("application/x-www-form-urlencoded")) {
    evbuffer* body = evhttp_request_get_input_buffer(raw);
    std::string form(evbuffer_get_length(body), '\0');
    evbuffer_remove(body, form.data(), form.size());
    RETURN_IF_ERROR(AddParameters(form.c_str(), request.parameters));
  }
  return request;
}

// Out of descriptors, the listening socket stays readable.
void PauseAccepting(evconnlistener* acceptor, void*) {
  constexpr timeval kPause = {0, 100'000};
  evconnlistener_disable(acceptor);
  event_base_once(
      evconnlistener_get_base(acceptor), -1, EV_TIMEOUT,
      [](int, short, void* paused) { evconnlistener_enable(static_cast<evconnlistener*>(paused)); },
      acceptor, &kPause);
}

}  // namespace

HttpServer::HttpServer(Fd listener, std::unique_ptr<AccessPolicy> policy, Options options)
    : listener_(std::move(listener)),
      policy_(std::move(policy)),
      options_(std::move(options)),
      no_route_([](const HttpRequest& request) {
        return absl::NotFoundError("there is no route " + request.method + " " + request.path);
      }) {}

HttpServer::~HttpServer() {
  if (!thread_.joinable()) return;
  is_stopping_ = true;
  eventfd_write(wake_.get(), 1);
  thread_.join();
}

void HttpServer::Get(const std::string& path, std::vector<std::string> parameters, Handler handler,
                     const char* type) {
  routes_[{"GET", path}] = {std::move(parameters), std::move(handler), type};
}

void HttpServer::Post(const std::string& path, std::vector<std::string> parameters,
                      Handler handler) {
  routes_[{"POST", path}] = {std::move(parameters), std::move(handler)};
}

void HttpServer::GetPublic(const std::string& path, Handler handler, const char* type) {
  routes_[{"GET", path}] = {.handler = std::move(handler), .type = type, .is_public = true};
}

void HttpServer::GetStream(const std::string& path, std::function<StreamSource()> open,
                           const char* type) {
  routes_[{"GET", path}] = {.type = type, .open_stream = std::move(open)};
}

absl::Status HttpServer::Start() {
  std::signal(SIGPIPE, SIG_IGN);
  wake_.Reset(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK));
  if (wake_.valid()) loop_.reset(event_base_new());
  if (loop_ == nullptr) return ErrnoError("cannot start answering clients");
  http_.reset(evhttp_new(loop_.get()));
  acceptor_ =
      evconnlistener_new(loop_.get(), nullptr, nullptr, LEV_OPT_CLOSE_ON_EXEC, 0, listener_.get());
  evhttp_bind_listener(http_.get(), acceptor_);
  evconnlistener_set_error_cb(acceptor_, PauseAccepting);

  uint16_t methods = 0;
  for (const auto& [method, name] : kMethods) methods |= method;
  evhttp_set_allowed_methods(http_.get(), methods);
  evhttp_set_max_headers_size(http_.get(), static_cast<ssize_t>(options_.limits.request_bytes));
  evhttp_set_max_body_size(http_.get(), static_cast<ssize_t>(options_.limits.request_bytes));
  evhttp_set_bevcb(
      http_.get(),
      [](event_base*, void* self) { return static_cast<HttpServer*>(self)->OnAccept(); }, this);
  evhttp_set_gencb(
      http_.get(),
      [](evhttp_request* raw, void* self) { static_cast<HttpServer*>(self)->OnRequest(raw); },
      this);
  sweep_.reset(event_new(
      loop_.get(), wake_.get(), EV_READ,
      [](int, short, void* self) { static_cast<HttpServer*>(self)->Sweep(); }, this));
  event_add(sweep_.get(), nullptr);
  thread_ = std::thread(event_base_dispatch, loop_.get());
  return absl::OkStatus();
}

// The stream gets its socket after this returns. No other is accepted until the sweep has seen it.
bufferevent* HttpServer::OnAccept() {
  bufferevent* stream = options_.transport->NewStream(loop_.get(), -1);
  if (stream == nullptr) throw std::bad_alloc();
  connections_.try_emplace(stream, stream, options_.limits);
  evconnlistener_disable(acceptor_);
  event_active(sweep_.get(), EV_READ, 0);
  return stream;
}

void HttpServer::AdmitNewConnection() {
  for (auto& [stream, connection] : connections_) {
    if (connection.party) continue;
    connection.party = policy_->PartyOf(connection.socket());
    const size_t alike = std::ranges::count_if(
        connections_,
        [&party = connection.party](const auto& other) { return other.second.party == party; });
    if (alike > options_.limits.connections_of_one_party ||
        connections_.size() > options_.limits.connections) {
      connection.CutOff();
      // libevent lets go of it in the next turn of the loop.
      eventfd_write(wake_.get(), 1);
    }
    evconnlistener_enable(acceptor_);
  }
}

void HttpServer::OnRequest(evhttp_request* raw) {
  HttpConnection& connection =
      connections_.at(evhttp_connection_get_bufferevent(evhttp_request_get_connection(raw)));
  connection.Begin(raw);
  evhttp_request_set_on_complete_cb(
      raw,
      [](evhttp_request*, void* sweep) { event_active(static_cast<event*>(sweep), EV_READ, 0); },
      sweep_.get());
  if (const absl::Status started = Dispatch(connection, raw); !started.ok())
    Reply(connection, raw, started, kJsonType);
}

absl::Status HttpServer::Dispatch(HttpConnection& connection, evhttp_request* raw) {
  if (connection.is_cut_off()) return absl::UnavailableError("the connection is past a limit");
  ASSIGN_OR_RETURN(HttpRequest request, ReadRequest(raw));
  if (std::max(std::strlen(evhttp_request_get_uri(raw)), request.headers.Get("Range").size()) >
      options_.limits.target_bytes) {
    return absl::InvalidArgumentError("the request is too large");
  }
  const auto found = routes_.find({request.method, request.path});
  const bool is_public = found != routes_.end() && found->second.is_public;
  RETURN_IF_ERROR(policy_->Admit(connection.socket(), request, is_public));
  if (!is_public) has_had_client_ = true;
  if (found == routes_.end()) return no_route_(request);

  const Route& route = found->second;
  if (route.open_stream) {
    AddHeaders(raw, route.type);
    connection.StartStream(route.open_stream());
    return absl::OkStatus();
  }
  // A misspelt parameter must not pass for a default.
  for (const auto& [key, value] : request.parameters) {
    if (is_public || std::ranges::count(route.parameters, key) > 0) continue;
    return absl::InvalidArgumentError(request.path + " has no parameter '" + key + "'");
  }
  std::packaged_task<absl::StatusOr<std::string>()> task(
      [&route, request = std::move(request)] { return route.handler(request); });
  Job job = {&connection, raw, route.type, task.get_future()};
  try {
    job.thread = std::thread([this, task = std::move(task)]() mutable {
      task();
      eventfd_write(wake_.get(), 1);
    });
  } catch (const std::system_error&) {
    return absl::UnavailableError("no thread could be started for this request");
  }
  jobs_.push_back(std::move(job));
  return absl::OkStatus();
}

void HttpServer::AddHeaders(evhttp_request* raw, const char* type) const {
  evkeyvalq* headers = evhttp_request_get_output_headers(raw);
  for (const auto& [name, value] : options_.headers)
    evhttp_add_header(headers, name.c_str(), value.c_str());
  for (const auto& [name, value] : {std::pair("Content-Type", type),
                                    {"Connection", "close"},
                                    {"Cache-Control", "no-store"},
                                    {"Cross-Origin-Resource-Policy", "same-origin"},
                                    {"X-Content-Type-Options", "nosniff"},
                                    {"X-Frame-Options", "DENY"}}) {
    evhttp_add_header(headers, name, value);
  }
}

void HttpServer::Reply(HttpConnection& connection, evhttp_request* raw,
                       absl::StatusOr<std::string> body, const char* type) {
  AddHeaders(raw, body.ok() ? type : kJsonType);
  if (body.ok()) return connection.Reply(HTTP_OK, *std::move(body));
  if (absl::IsUnauthenticated(body.status()))
    evhttp_add_header(evhttp_request_get_output_headers(raw), "WWW-Authenticate", "Bearer");
  connection.Reply(HttpStatusOf(body.status()), ErrorBody(body.status()));
}

void HttpServer::Sweep() {
  eventfd_t wakes = 0;
  eventfd_read(wake_.get(), &wakes);
  jobs_.remove_if([this](Job& job) {
    if (!IsReady(job.answer)) return false;
    job.thread.join();
    try {
      Reply(*job.connection, job.request, job.answer.get(), job.type);
    } catch (const std::exception& error) {
      Reply(*job.connection, job.request, absl::InternalError(error.what()), kJsonType);
    }
    return true;
  });
  std::erase_if(connections_,
                [](const auto& entry) { return entry.second.party && entry.second.IsOver(); });
  AdmitNewConnection();
  connection_count_ = connections_.size();

  const bool is_stopping = is_stopping_;
  if (is_stopping) evconnlistener_disable(acceptor_);
  size_t answer_bytes = 0;
  for (const auto& [stream, connection] : connections_) answer_bytes += connection.AnswerBytes();
  for (auto& [stream, connection] : connections_) {
    if (is_stopping) connection.Stop();
    connection.Check(answer_bytes - connection.AnswerBytes());
  }
  if (is_stopping && connections_.empty()) event_base_loopexit(loop_.get(), nullptr);
  event_add(sweep_.get(), connections_.empty() ? nullptr : &kSweepInterval);
}

}  // namespace mlbpf
