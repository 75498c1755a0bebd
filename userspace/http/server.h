// The HTTP server of the service, of `run` and `attach`, of `mlbpf web` and of the agent.
//
// One thread runs libevent's loop, and does all reading and writing, so a slow client holds no
// thread. Each handler runs on a thread of its own and may block. A connection carries one request.
//
//   HttpServer server(std::move(listener), std::move(policy), {});
//   server.Get("/metrics", {}, [](const HttpRequest&) { return RenderMetrics(); }, "text/plain");
//   RETURN_IF_ERROR(server.Start());
#pragma once

#include <event2/bufferevent.h>
#include <event2/event.h>
#include <event2/http.h>
#include <event2/listener.h>

#include <atomic>
#include <functional>
#include <future>
#include <list>
#include <map>
#include <memory>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include "base/fd.h"
#include "base/status.h"
#include "http/access_policy.h"
#include "http/connection.h"
#include "http/errors.h"
#include "http/message.h"
#include "http/transport.h"

namespace mlbpf {

class HttpServer {
 public:
  struct Options {
    std::string url;  // As clients would write it, for messages.
    HttpLimits limits;
    std::map<std::string, std::string> headers;  // Every answer has them.
    std::shared_ptr<const Transport> transport = std::make_shared<Transport>();
  };
  using Handler = std::function<absl::StatusOr<std::string>(const HttpRequest&)>;

  // `listener` is a listening socket that does not block. Its clients wait until Start.
  HttpServer(Fd listener, std::unique_ptr<AccessPolicy> policy, Options options);
  // Returns once no request is being answered.
  ~HttpServer();

  // Add the routes before Start. A route takes only the `parameters` that it lists.
  void Get(const std::string& path, std::vector<std::string> parameters, Handler handler,
           const char* type = kJsonType);
  void Post(const std::string& path, std::vector<std::string> parameters, Handler handler);
  // Serves a page that holds no data, since a browser sends no token for it.
  void GetPublic(const std::string& path, Handler handler, const char* type);
  // `open` is called for each client, on the loop's thread.
  void GetStream(const std::string& path, std::function<StreamSource()> open, const char* type);
  // Gives the error for a request that matches no route.
  void OnNoRoute(std::function<absl::Status(const HttpRequest&)> explain) {
    no_route_ = std::move(explain);
  }

  // Starts the loop's thread, and sets SIGPIPE to be ignored.
  absl::Status Start();

  const std::string& url() const { return options_.url; }
  // A request that is not for a public page has been admitted.
  bool has_had_client() const { return has_had_client_; }
  size_t connections() const { return connection_count_; }

 private:
  struct Route {
    std::vector<std::string> parameters;
    Handler handler;
    const char* type = kJsonType;
    bool is_public = false;
    std::function<StreamSource()> open_stream;
  };
  // A handler at work on a thread of its own.
  struct Job {
    HttpConnection* connection;
    evhttp_request* request;
    const char* type;
    std::future<absl::StatusOr<std::string>> answer;
    std::thread thread;
  };
  template <typename T>
  using Owned = std::unique_ptr<T, void (*)(T*)>;

  bufferevent* OnAccept();
  void OnRequest(evhttp_request* raw);
  absl::Status Dispatch(HttpConnection& connection, evhttp_request* raw);
  void Reply(HttpConnection& connection, evhttp_request* raw, absl::StatusOr<std::string> body,
             const char* type);
  void AddHeaders(evhttp_request* raw, const char* type) const;
  void AdmitNewConnection();
  void Sweep();

  Fd listener_;
  const std::unique_ptr<AccessPolicy> policy_;
  const Options options_;
  std::map<std::pair<std::string, std::string>, Route> routes_;  // By method and path.
  std::function<absl::Status(const HttpRequest&)> no_route_;

  // Any thread may use these.
  Fd wake_;
  std::atomic<bool> is_stopping_ = false;
  std::atomic<bool> has_had_client_ = false;
  std::atomic<size_t> connection_count_ = 0;

  // The loop's thread owns these.
  Owned<event_base> loop_{nullptr, event_base_free};
  Owned<evhttp> http_{nullptr, evhttp_free};
  Owned<event> sweep_{nullptr, event_free};
  evconnlistener* acceptor_ = nullptr;
  std::map<bufferevent*, HttpConnection> connections_;
  std::list<Job> jobs_;
  std::thread thread_;
};

}  // namespace mlbpf
