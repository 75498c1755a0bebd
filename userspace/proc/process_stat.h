// The fields of /proc/PID/stat that no other file has.
#pragma once

#include <cstdint>

#include "base/address_range.h"
#include "proc/process_dir.h"

namespace mlbpf {

struct ProcessStat {
  uint64_t start_ticks = 0;  // Since the boot. With the pid, it tells one process from any other.
  AddressRange code;         // Where the kernel put the executable's code.

  double AgeSeconds() const;
};

absl::StatusOr<ProcessStat> ReadProcessStat(const ProcessDir& process);

}  // namespace mlbpf
