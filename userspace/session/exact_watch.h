// Probes each allocator's file for everyone, so that every program is traced from its first call.
#pragma once

#include "session/watch.h"

namespace mlbpf {

absl::StatusOr<std::unique_ptr<Watch>> StartExactWatch(Session& session);

}  // namespace mlbpf
