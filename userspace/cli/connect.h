// Which service a client command asks.
#pragma once

#include <string>

#include "cli/command.h"
#include "report/printable.h"
#include "server/client.h"
#include "server/protocol.h"

namespace mlbpf {

struct ConnectFlags {
  std::string address;  // Empty for the default.

  // To append to the next command to type.
  std::string Spelling() const { return address.empty() ? "" : " --connect " + ShellWord(address); }
};

inline void AddConnectFlags(Flags& flags, ConnectFlags* connect) {
  flags.Text("--socket,--connect", "PATH",
             std::string("The socket of the service to ask (") + kDefaultSocket + ")",
             &connect->address);
}

inline ServiceClient ClientOf(const ConnectFlags& connect) {
  return ServiceClient(connect.address.empty() ? kDefaultSocket : connect.address);
}

}  // namespace mlbpf
