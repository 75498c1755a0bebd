// The fields of /proc/PID/stat that no other file has.
#pragma once

#include <cstdint>

#include "base/address_range.h"
#include "proc/process_dir.h"

namespace mlbpf {

struct StatFile {
  uint64_t start_ticks = 0;  // Since the boot. With the pid, it tells one process from any other.
  AddressRange code;         // Where the kernel put the executable's code.

  uint64_t stack_start = 0;  // Above it the main thread's stack holds the arguments and variables.

  // These are about one thread.
  bool is_running = false;
  bool is_killed = false;   // A fatal signal waits for it, or it has taken one.
  bool is_exiting = false;  // It is past the last point at which a tracer could stop it.

  uint64_t StartNanos() const;
  double AgeSeconds() const;
};

// It differs at each start of the kernel.
absl::StatusOr<std::string> ReadBootId();

absl::StatusOr<StatFile> ReadStatFile(const ProcessDir& process);

}  // namespace mlbpf
