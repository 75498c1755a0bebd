// /proc/PID/maps.
#pragma once

#include <sys/types.h>

#include <optional>
#include <string>
#include <vector>

#include "absl/strings/string_view.h"
#include "base/address_range.h"
#include "proc/process_dir.h"

namespace mlbpf {

struct Mapping {
  AddressRange range;
  bool readable = false;
  bool writable = false;
  bool executable = false;
  bool shared = false;
  uint64_t offset = 0;
  dev_t device = 0;
  ino_t inode = 0;   // 0 for anonymous memory.
  std::string path;  // Without " (deleted)". May be empty, or a name such as "[heap]".
};

// Also reads the heading of an smaps entry. Empty for any other line.
std::optional<Mapping> ParseMapping(absl::string_view line);

// By address. Empty for a thread that has exited and for a kernel thread.
absl::StatusOr<std::vector<Mapping>> ReadMaps(const ProcessDir& process, bool only_code = false);

}  // namespace mlbpf
