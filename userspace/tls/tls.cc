#include "tls/tls.h"

#include <event2/bufferevent.h>
#include <event2/bufferevent_ssl.h>
#include <event2/event.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <openssl/x509v3.h>

#include <cstring>
#include <utility>

#include "absl/strings/str_cat.h"
#include "base/name_services.h"

namespace mlbpf {
namespace {

using TlsContext = std::shared_ptr<SSL_CTX>;

TlsContext NewTlsContext(const SSL_METHOD* method) {
  // The machine's config may name modules, which a static program cannot load.
  if (IsStaticProgram()) OPENSSL_init_ssl(OPENSSL_INIT_NO_LOAD_CONFIG, nullptr);
  TlsContext context(SSL_CTX_new(method), SSL_CTX_free);
  SSL_CTX_set_min_proto_version(context.get(), TLS1_2_VERSION);
  return context;
}

absl::Status TlsFileError(const std::string& what) {
  const unsigned long error = ERR_get_error();
  const char* reason =
      ERR_SYSTEM_ERROR(error) ? strerror(ERR_GET_REASON(error)) : ERR_reason_error_string(error);
  ERR_clear_error();
  return absl::InvalidArgumentError(
      absl::StrCat("cannot use ", what, ": ", reason == nullptr ? "it is not valid" : reason));
}

class TlsServer : public Transport {
 public:
  explicit TlsServer(TlsContext context) : context_(std::move(context)) {}

  bufferevent* NewStream(event_base* loop, int socket) const override {
    return bufferevent_openssl_socket_new(loop, socket, SSL_new(context_.get()),
                                          BUFFEREVENT_SSL_ACCEPTING, BEV_OPT_CLOSE_ON_FREE);
  }

 private:
  const TlsContext context_;
};

class TlsClient : public Transport {
 public:
  TlsClient(TlsContext context, std::string host, std::string url)
      : context_(std::move(context)), host_(std::move(host)), url_(std::move(url)) {}

  bufferevent* NewStream(event_base* loop, int socket) const override {
    SSL* tls = SSL_new(context_.get());
    SSL_set_tlsext_host_name(tls, host_.c_str());
    return bufferevent_openssl_socket_new(loop, socket, tls, BUFFEREVENT_SSL_CONNECTING,
                                          BEV_OPT_CLOSE_ON_FREE);
  }

  bool has_handshake() const override { return true; }

  absl::Status CheckPeer(bufferevent* stream) const override {
    const SSL* tls = bufferevent_openssl_get_ssl(stream);
    X509* certificate = SSL_get0_peer_certificate(tls);
    const long result = certificate ? SSL_get_verify_result(tls) : X509_V_ERR_UNSPECIFIED;
    if (result != X509_V_OK) {
      return Distrust(X509_verify_cert_error_string(result),
                      "Name it, or its authority's, with: --tls-ca FILE");
    }
    if (X509_check_ip_asc(certificate, host_.c_str(), 0) == 1 ||
        X509_check_host(certificate, host_.data(), host_.size(), 0, nullptr) == 1) {
      return absl::OkStatus();
    }
    return Distrust("it is for another host", "Use a name or an address that it lists.");
  }

 private:
  absl::Status Distrust(const std::string& why, const std::string& hint) const {
    return WithHint(
        absl::PermissionDeniedError("the certificate of " + url_ + " is not trusted: " + why),
        hint);
  }

  const TlsContext context_;
  const std::string host_;
  const std::string url_;
};

}  // namespace

absl::StatusOr<std::shared_ptr<Transport>> MakeTlsServer(const std::string& certificate_path,
                                                         const std::string& key_path) {
  const std::string& key = key_path.empty() ? certificate_path : key_path;
  const TlsContext context = NewTlsContext(TLS_server_method());
  // A daemon has nobody to ask for a passphrase.
  SSL_CTX_set_default_passwd_cb(context.get(), [](char*, int, int, void*) { return 0; });
  if (SSL_CTX_use_certificate_chain_file(context.get(), certificate_path.c_str()) != 1) {
    return TlsFileError("the PEM certificate in " + certificate_path);
  }
  if (SSL_CTX_use_PrivateKey_file(context.get(), key.c_str(), SSL_FILETYPE_PEM) != 1 ||
      SSL_CTX_check_private_key(context.get()) != 1) {
    return TlsFileError("the PEM key in " + key);
  }
  return std::make_shared<TlsServer>(context);
}

absl::StatusOr<std::shared_ptr<Transport>> MakeTlsClient(const std::string& host,
                                                         const std::string& ca_path,
                                                         const std::string& url) {
  const TlsContext context = NewTlsContext(TLS_client_method());
  if (ca_path.empty()) {
    SSL_CTX_set_default_verify_paths(context.get());
  } else if (SSL_CTX_load_verify_file(context.get(), ca_path.c_str()) != 1) {
    ERR_clear_error();
    return absl::InvalidArgumentError("there is no PEM certificate in " + ca_path);
  }
  return std::make_shared<TlsClient>(context, host, url);
}

}  // namespace mlbpf
