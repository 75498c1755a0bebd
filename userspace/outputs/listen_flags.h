// The flags of a command that answers on a TCP port.
#pragma once

#include <string>

#include "app/command.h"

namespace mlbpf {

struct ListenOptions {
  std::string address;  // HOST:PORT, where port 0 is any free one. Empty for not listening.
  std::string token;
  std::string read_token;  // It is optional, and allows only reading.
  std::string certificate_path;
  std::string key_path;  // Empty if the key is in the certificate's file.
  bool plain_http = false;
};

// --listen, --tls-cert, --tls-key and --plain-http.
void AddListenFlags(Flags& flags, ListenOptions* listen);
// --token-file and --read-token-file.
void AddTokenFlags(Flags& flags, ListenOptions* listen);

}  // namespace mlbpf
