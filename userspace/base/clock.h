#pragma once

#include <cstdint>
#include <ctime>

#include "absl/time/time.h"

namespace mlbpf {

// The clock that the probes read, so that block times compare with it.
inline uint64_t MonotonicNanos() {
  timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return static_cast<uint64_t>(now.tv_sec) * 1'000'000'000 + now.tv_nsec;
}

// For deadlines, which setting the date must not move.
inline absl::Duration Uptime() { return absl::Nanoseconds(MonotonicNanos()); }

inline double MonotonicSeconds() { return static_cast<double>(MonotonicNanos()) / 1e9; }

inline double ThreadCpuSeconds() {
  timespec used;
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used);
  return static_cast<double>(used.tv_sec) + static_cast<double>(used.tv_nsec) / 1e9;
}

}  // namespace mlbpf
