#include "cli/connect.h"

#include "base/fd.h"
#include "base/printable.h"
#include "http/token.h"

namespace mlbpf {

std::string ConnectFlags::ToFlags() const {
  const auto flag_text = [](const std::string& flag, const std::string& value) {
    return value.empty() ? "" : " " + flag + " " + ShellWord(value);
  };
  return flag_text("--connect", address) + flag_text("--token-file", token_path) +
         flag_text("--tls-ca", ca_path);
}

void AddConnectFlags(Flags& flags, ConnectFlags* connect) {
  flags.Option(
      "--socket,--connect", "ADDRESS",
      std::string("The service to ask: its socket, or https://HOST:PORT (") + kDefaultSocket + ")",
      [connect](const std::string& text) { return CheckEndpoint({connect->address = text}); });
  AddCredentialFlags(flags, connect);
}

void AddCredentialFlags(Flags& flags, ConnectFlags* connect) {
  flags.Option("--token-file", "FILE", "The token of the service at that URL",
               [connect](const std::string& path) -> absl::Status {
                 ASSIGN_OR_RETURN(connect->token, ReadToken(connect->token_path = path));
                 return absl::OkStatus();
               });
  flags.Option("--tls-ca", "FILE", "Trust this certificate or authority, and not the system's",
               [connect](const std::string& path) {
                 return OpenFile(connect->ca_path = path, O_RDONLY).status();
               });
}

ServiceClient ClientOf(const ConnectFlags& connect) {
  return ServiceClient(Endpoint{connect.address.empty() ? kDefaultSocket : connect.address,
                                connect.token, connect.ca_path});
}

}  // namespace mlbpf
