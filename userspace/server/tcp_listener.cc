#include "server/tcp_listener.h"

#include <netdb.h>
#include <netinet/tcp.h>
#include <openssl/err.h>
#include <openssl/ssl.h>

#include <cstring>

#include "absl/strings/str_cat.h"
#include "api/protocol.h"
#include "server/http_server.h"

namespace mlbpf {
namespace {

struct SocketAddress {
  sockaddr_storage storage{};
  socklen_t size = sizeof storage;

  sockaddr* get() { return reinterpret_cast<sockaddr*>(&storage); }

  HostAndPort Numeric() {
    char host[NI_MAXHOST] = "";
    char port[NI_MAXSERV] = "0";
    getnameinfo(get(), size, host, sizeof host, port, sizeof port, NI_NUMERICHOST | NI_NUMERICSERV);
    return {host, std::stoi(port)};
  }

  bool IsLoopback() {
    const std::string host = Numeric().host;
    return host.starts_with("127.") || host == "::1";
  }
};

constexpr char kAwaitsNetworkKey[] = "mlbpf/awaits-network";

absl::Status AwaitingNetwork(absl::Status error) {
  error.SetPayload(kAwaitsNetworkKey, {});
  return error;
}

absl::StatusOr<SocketAddress> ResolveAddress(const HostAndPort& place, bool looks_up_host = true) {
  const addrinfo hints = {.ai_flags = AI_NUMERICSERV | (looks_up_host ? 0 : AI_NUMERICHOST),
                          .ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  if (const int error =
          getaddrinfo(place.host.c_str(), absl::StrCat(place.port).c_str(), &hints, &found)) {
    return AwaitingNetwork(
        absl::InvalidArgumentError("cannot find " + place.host + ": " + gai_strerror(error)));
  }
  SocketAddress address{.size = found->ai_addrlen};
  std::memcpy(&address.storage, found->ai_addr, found->ai_addrlen);
  freeaddrinfo(found);
  return address;
}

absl::Status TlsFileError(const std::string& what) {
  const unsigned long error = ERR_get_error();
  const char* reason =
      ERR_SYSTEM_ERROR(error) ? strerror(ERR_GET_REASON(error)) : ERR_reason_error_string(error);
  ERR_clear_error();
  return absl::InvalidArgumentError(
      absl::StrCat("cannot use ", what, ": ", reason == nullptr ? "it is not valid" : reason));
}

// Null without a certificate.
absl::StatusOr<std::shared_ptr<SSL_CTX>> LoadTls(const ListenOptions& options) {
  const std::string& certificate = options.certificate_path;
  if (certificate.empty()) return nullptr;
  const std::string& key = options.key_path.empty() ? certificate : options.key_path;
  std::shared_ptr<SSL_CTX> tls(SSL_CTX_new(TLS_server_method()), SSL_CTX_free);
  SSL_CTX_set_min_proto_version(tls.get(), TLS1_2_VERSION);
  SSL_CTX_set_mode(tls.get(), SSL_MODE_ENABLE_PARTIAL_WRITE);
  // A daemon has nobody to ask for a passphrase.
  SSL_CTX_set_default_passwd_cb(tls.get(), [](char*, int, int, void*) { return 0; });
  if (SSL_CTX_use_certificate_chain_file(tls.get(), certificate.c_str()) != 1) {
    return TlsFileError("the PEM certificate in " + certificate);
  }
  if (SSL_CTX_use_PrivateKey_file(tls.get(), key.c_str(), SSL_FILETYPE_PEM) != 1 ||
      SSL_CTX_check_private_key(tls.get()) != 1) {
    return TlsFileError("the PEM key in " + key);
  }
  return tls;
}

std::string RemoteHostOf(int connection) {
  SocketAddress peer;
  return getpeername(connection, peer.get(), &peer.size) == 0 ? peer.Numeric().host : "";
}

}  // namespace

bool AwaitsNetwork(const absl::Status& error) {
  return error.GetPayload(kAwaitsNetworkKey).has_value();
}

absl::Status CheckListenOptions(const ListenOptions& options, bool looks_up_host) {
  const bool tls = !options.certificate_path.empty();
  if (!tls && !options.key_path.empty()) {
    return absl::InvalidArgumentError("--tls-key needs --tls-cert");
  }
  if (options.address.empty()) {
    if (!tls && !options.plain_http && options.token.empty() && options.read_token.empty()) {
      return absl::OkStatus();
    }
    return absl::InvalidArgumentError("tokens, --tls-cert and --plain-http need --listen");
  }
  if (options.token.empty()) {
    return WithHint(absl::InvalidArgumentError("--listen needs a token: add --token-file FILE"),
                    "Make one with: (umask 077; openssl rand -hex 32 > FILE)");
  }
  if (options.token == options.read_token) {
    return absl::InvalidArgumentError("the token of --read-token-file must be another one");
  }
  if (tls && options.plain_http) {
    return absl::InvalidArgumentError("--plain-http does not go with --tls-cert");
  }
  ASSIGN_OR_RETURN(const HostAndPort place, ParseHostAndPort(options.address));
  absl::StatusOr<SocketAddress> address = ResolveAddress(place, looks_up_host);
  if (looks_up_host) RETURN_IF_ERROR(address.status());
  if (tls || options.plain_http || !address.ok() || address->IsLoopback())
    return LoadTls(options).status();
  return WithHint(absl::InvalidArgumentError(
                      options.address + " is not on loopback, so plain HTTP would show the token"),
                  "Add --tls-cert FILE --tls-key FILE, or --plain-http on a network you trust.");
}

TcpListener::TcpListener() = default;
TcpListener::~TcpListener() = default;

absl::StatusOr<std::unique_ptr<TcpListener>> TcpListener::Open(const ListenOptions& options) {
  RETURN_IF_ERROR(CheckListenOptions(options));
  ASSIGN_OR_RETURN(HostAndPort place, ParseHostAndPort(options.address));
  ASSIGN_OR_RETURN(SocketAddress address, ResolveAddress(place));
  std::unique_ptr<TcpListener> self(new TcpListener());
  ASSIGN_OR_RETURN(self->tls_, LoadTls(options));
  self->listener_.Reset(
      socket(address.storage.ss_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  const int fd = self->listener_.get();
  const int on = 1;
  if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on) != 0 ||
      setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on) != 0 ||
      bind(fd, address.get(), address.size) != 0 || listen(fd, SOMAXCONN) != 0 ||
      getsockname(fd, address.get(), &address.size) != 0) {
    const int error = errno;
    const absl::Status status = ErrnoError("cannot listen on " + options.address, error);
    return error == EADDRNOTAVAIL ? AwaitingNetwork(status) : status;
  }
  const bool tls = self->tls_ != nullptr;
  place.port = address.Numeric().port;
  self->url_ = (tls ? "https://" : "http://") + place.Spelling();
  self->server_ = std::make_unique<HttpServer>(
      HttpLimits(), Gate{options.token, options.read_token, tls, address.IsLoopback(), place.host});
  return self;
}

void TcpListener::Start() {
  acceptor_.emplace(listener_.get(), RemoteHostOf, [this](int connection, int stop_fd) {
    server_->Serve(connection, Access::kNone, stop_fd, tls_.get());
  });
}

bool TcpListener::HasHadClient() const { return server_->has_had_client(); }

}  // namespace mlbpf
