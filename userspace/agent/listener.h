// The agent's HTTP port, always behind a token. One thread answers one request at a time.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>
#include <thread>

#include "base/fd.h"

struct event_base;
struct evhttp;
struct evhttp_request;

namespace mlbpf {

struct AgentPort {
  std::string address;  // A numeric HOST:PORT, or empty for not listening.
  std::string token;
  bool plain_http = false;
  int patience_seconds = 30;  // With a client that makes no progress.
};

class AgentListener {
 public:
  using Parameters = std::map<std::string, std::string>;
  struct Route {
    const char* type;
    std::function<absl::StatusOr<std::string>(Parameters&)> answer;
  };
  // By method and the path below the API's root, as in "GET status".
  using Routes = std::map<std::string, Route>;

  // Clients wait from now on. It starts no thread.
  static absl::StatusOr<std::unique_ptr<AgentListener>> Open(const AgentPort& port);
  ~AgentListener();

  const std::string& url() const { return url_; }
  void Start(Routes routes);

 private:
  AgentListener();

  absl::StatusOr<std::string> Answer(evhttp_request* request, const char*& type) const;
  void Reply(evhttp_request* request) const;

  std::string token_;
  std::string url_;
  Routes routes_;
  Fd stop_;
  std::unique_ptr<event_base, void (*)(event_base*)> loop_;
  std::unique_ptr<evhttp, void (*)(evhttp*)> http_;
  std::thread thread_;
};

}  // namespace mlbpf
