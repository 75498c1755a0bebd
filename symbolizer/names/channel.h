// Whole messages over a stream socket. A deadline is in MonotonicNanos().
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "base/fd.h"

namespace mlbpf {

inline constexpr uint64_t kNoDeadline = UINT64_MAX;

// Both fail with kDeadlineExceeded, or with kAborted when the other side is gone or misbehaves.
// `file` is -1 or a descriptor to pass along.
absl::Status SendMessage(int socket, std::string_view message, int file, uint64_t deadline);
// A descriptor that comes with the message is dropped unless `file` is given.
absl::StatusOr<std::string> ReceiveMessage(int socket, Fd* file, uint64_t deadline);

}  // namespace mlbpf
