// Decides what a request over TCP may do, from its token and from the page that sent it.
#pragma once

#include <string>
#include <utility>

#include "base/status.h"
#include "http/access_policy.h"
#include "http/message.h"

namespace mlbpf {

class TokenPolicy : public AccessPolicy {
 public:
  struct Options {
    std::string token;       // It is never empty.
    std::string read_token;  // It is empty if there is none.
    bool uses_tls = false;
    // If this is set, a request must be for this host, for localhost or for an address.
    std::string only_host;
  };

  explicit TokenPolicy(Options options) : options_(std::move(options)) {}

  std::string PartyOf(int connection) const override;
  absl::Status Admit(int connection, const HttpRequest& request, bool is_public) const override;

 private:
  absl::Status CheckOrigin(const HttpHeaders& headers) const;
  absl::Status CheckHost(const std::string& host) const;

  const Options options_;
};

}  // namespace mlbpf
