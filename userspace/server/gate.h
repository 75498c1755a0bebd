// Decides what a request over TCP may do, from its token and from the page that sent it.
#pragma once

#include <functional>
#include <string>

#include "server/access.h"

namespace mlbpf {

struct Gate {
  // The value of a request's header, or empty.
  using Header = std::function<std::string(const char* name)>;

  // Refuses what a page of another origin makes a browser send.
  absl::Status CheckOrigin(const Header& header) const;
  absl::Status CheckHost(const Header& header) const;
  absl::StatusOr<Access> CheckToken(const Header& header) const;

  std::string token;       // Never empty.
  std::string read_token;  // Empty if there is none.
  bool tls = false;
  bool loopback = false;
  std::string host;  // As the user named it.
};

// 128 random bits, in hex.
absl::StatusOr<std::string> NewToken();

}  // namespace mlbpf
