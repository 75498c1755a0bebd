#include "outputs/listen_flags.h"

#include "base/status.h"
#include "http/address.h"
#include "http/token.h"

namespace mlbpf {

void AddListenFlags(Flags& flags, ListenOptions* listen) {
  flags.Option("--listen", "HOST:PORT", "Answer clients on this TCP port; 0 is any free one",
               [listen](const std::string& text) {
                 return ParseHostAndPort(listen->address = text).status();
               });
  flags.Text("--tls-cert", "FILE", "Answer with TLS and this PEM certificate",
             &listen->certificate_path);
  flags.Text("--tls-key", "FILE", "Its key, unless that is in the same file", &listen->key_path);
  flags.Switch("--plain-http", "Allow listening off loopback without TLS", &listen->plain_http);
}

void AddTokenFlags(Flags& flags, ListenOptions* listen) {
  const auto reading_into = [](std::string* token) {
    return [token](const std::string& path) -> absl::Status {
      ASSIGN_OR_RETURN(*token, ReadToken(path));
      return absl::OkStatus();
    };
  };
  flags.Option("--token-file", "FILE", "The token that clients of --listen must send",
               reading_into(&listen->token));
  flags.Option("--read-token-file", "FILE",
               "A second token, which may read but not control the service",
               reading_into(&listen->read_token));
}

}  // namespace mlbpf
