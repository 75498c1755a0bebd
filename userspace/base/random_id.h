#pragma once

#include <sys/random.h>

#include <cstdint>

#include "absl/time/clock.h"

namespace mlbpf {

// It is no secret. Early in a board's boot, asking the kernel for good random bytes would wait.
inline uint64_t NewRandomId() {
  uint64_t id = 0;
  return getrandom(&id, sizeof id, GRND_INSECURE) == sizeof id ? id : absl::GetCurrentTimeNanos();
}

}  // namespace mlbpf
