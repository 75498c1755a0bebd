// The secret that a client sends over TCP.
#pragma once

#include <string>

#include "base/status.h"

namespace mlbpf {

// One line of visible ASCII.
absl::StatusOr<std::string> ReadToken(const std::string& path);

// From the value of an Authorization header. Empty if it has none.
std::string TokenIn(const std::string& authorization);
// It takes as long wherever they differ. An empty secret matches nothing.
bool IsSameSecret(const std::string& given, const std::string& secret);
absl::Status RefuseToken(const std::string& given);

// Gives 128 random bits, in hex.
absl::StatusOr<std::string> NewToken();

}  // namespace mlbpf
