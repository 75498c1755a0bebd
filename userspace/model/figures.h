// What the kernel says about a process and the machine. Reading these costs a target nothing.
#pragma once

#include <cstdint>

namespace mlbpf {

struct ProcessFigures {
  int64_t vm_bytes = 0;
  int64_t rss_bytes = 0;
  int64_t anon_bytes = 0;
  int64_t threads = 0;
  int64_t fds = 0;
};

}  // namespace mlbpf
