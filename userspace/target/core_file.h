// The headers and notes of an ELF core from the kernel, gcore or qemu-user. A core is untrusted, so
// all that this gives has been checked against the file.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "base/address_range.h"
#include "base/fd.h"
#include "base/status.h"
#include "proc/maps.h"
#include "target/platform.h"
#include "target/thread_state.h"

namespace mlbpf {

struct CoreSegment {
  AddressRange range;
  bool readable = false;
  bool writable = false;
  bool executable = false;
  uint64_t file_offset = 0;
  uint64_t stored_bytes = 0;   // From the start of the range.
  uint64_t missing_bytes = 0;  // These should follow them, but the file ends.
};

struct CoreFile {
  Fd fd;
  Platform platform;
  pid_t pid = 0;
  std::string command;
  std::string arguments;
  std::vector<CoreSegment> segments;  // Ascending and disjoint, on whole pages.
  std::vector<Mapping> files;         // qemu-user lists none.
  std::vector<ThreadState> threads;
  std::map<uint64_t, uint64_t> auxiliary;  // By AT_*.
};

absl::StatusOr<CoreFile> ReadCoreFile(Fd fd);

}  // namespace mlbpf
