// The server of --listen: HTTP on a TCP port, always behind a token.
#pragma once

#include <memory>

#include "base/status.h"
#include "http/server.h"
#include "outputs/listen_flags.h"

namespace mlbpf {

// Refuses options that do not go together, and a certificate that cannot be used.
// Without `looks_up_host`, what depends on the address behind a host name is left unchecked.
absl::Status CheckListenOptions(const ListenOptions& options, bool looks_up_host = true);

// Starts no thread. Clients wait until the server is started.
absl::StatusOr<std::unique_ptr<HttpServer>> OpenTcpServer(const ListenOptions& options);

}  // namespace mlbpf
