// Decides who may ask a server for what.
#pragma once

#include <string>

#include "base/status.h"
#include "http/message.h"

namespace mlbpf {

class AccessPolicy {
 public:
  virtual ~AccessPolicy() = default;

  // Connections are limited for each party, so that one cannot crowd out another.
  virtual std::string PartyOf(int connection) const = 0;
  // A GET reads, and any other method controls. What `is_public` holds no data.
  virtual absl::Status Admit(int connection, const HttpRequest& request, bool is_public) const = 0;
};

}  // namespace mlbpf
