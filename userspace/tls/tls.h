// TLS for http/, with OpenSSL.
#pragma once

#include <memory>
#include <string>

#include "base/status.h"
#include "http/transport.h"

namespace mlbpf {

// `key_path` is empty if the key is in the certificate's file.
absl::StatusOr<std::shared_ptr<Transport>> MakeTlsServer(const std::string& certificate_path,
                                                         const std::string& key_path);

// It trusts the certificates in `ca_path`, or the system's if that is empty. `url` is for messages.
absl::StatusOr<std::shared_ptr<Transport>> MakeTlsClient(const std::string& host,
                                                         const std::string& ca_path,
                                                         const std::string& url);

}  // namespace mlbpf
