// HTTP on a TCP port, always behind a token.
//
//   ASSIGN_OR_RETURN(auto listener, TcpListener::Open(options));  // Clients now wait.
//   AddApiRoutes(listener->server(), backend);
//   listener->Start();
#pragma once

#include <memory>
#include <optional>
#include <string>

#include "base/status.h"
#include "server/acceptor.h"

struct ssl_ctx_st;

namespace mlbpf {

class HttpServer;

struct ListenOptions {
  std::string address;  // HOST:PORT, where port 0 is any free one. Empty for not listening.
  std::string token;
  std::string read_token;  // Optional. It cannot steer.
  std::string certificate_path;
  std::string key_path;  // Empty if the key is in the certificate's file.
  bool plain_http = false;
};

// Refuses options that do not go together, and a certificate that cannot be used.
// Without `looks_up_host`, what depends on the address behind a host name is left unchecked.
absl::Status CheckListenOptions(const ListenOptions& options, bool looks_up_host = true);

// Whether the error is a host name that does not resolve, or an address that this machine lacks.
// Both are usual early in a boot.
bool AwaitsNetwork(const absl::Status& error);

class TcpListener {
 public:
  // Starts no thread.
  static absl::StatusOr<std::unique_ptr<TcpListener>> Open(const ListenOptions& options);
  // Returns once no request is being answered.
  ~TcpListener();

  // Add the routes before Start.
  HttpServer& server() { return *server_; }
  // As in "https://0.0.0.0:7464", with the port that it got.
  const std::string& url() const { return url_; }
  void Start();
  // Whether a request with a token has come.
  bool HasHadClient() const;

 private:
  TcpListener();

  std::string url_;
  Fd listener_;
  std::shared_ptr<ssl_ctx_st> tls_;  // Null for plain HTTP.
  std::unique_ptr<HttpServer> server_;
  std::optional<Acceptor> acceptor_;
};

}  // namespace mlbpf
