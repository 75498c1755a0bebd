// Which service a client command asks.
#pragma once

#include <string>

#include "app/command.h"
#include "codec/api.h"
#include "service/service_client.h"

namespace mlbpf {

struct ConnectFlags {
  std::string address;  // Empty for the default.
  std::string token_path;
  std::string token;
  std::string ca_path;

  // To append to the next command to type.
  std::string ToFlags() const;
};

// --connect, --token-file and --tls-ca.
void AddConnectFlags(Flags& flags, ConnectFlags* connect);
// Those of them that go with a URL.
void AddCredentialFlags(Flags& flags, ConnectFlags* connect);

ServiceClient ClientOf(const ConnectFlags& connect);

}  // namespace mlbpf
