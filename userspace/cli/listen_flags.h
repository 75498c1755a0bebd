// The flags of a command that answers on a TCP port.
#pragma once

#include "front/command.h"
#include "server/tcp_listener.h"

namespace mlbpf {

// --listen, --tls-cert, --tls-key and --plain-http.
void AddListenFlags(Flags& flags, ListenOptions* listen);
// --token-file and --read-token-file.
void AddTokenFlags(Flags& flags, ListenOptions* listen);

}  // namespace mlbpf
