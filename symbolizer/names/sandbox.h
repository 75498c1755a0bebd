#pragma once

#include <cstdint>

#include "base/status.h"

namespace mlbpf {

// Leaves the calling process, which must have one thread, able only to compute and to use the
// descriptors that it has or is sent. It will be killed when the thread that started it ends.
absl::Status EnterSandbox(uint64_t memory_limit);

}  // namespace mlbpf
