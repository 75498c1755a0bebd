// /proc/PID/smaps, with each mapping sorted by what it is used for.
#pragma once

#include <cstdint>
#include <vector>

#include "proc/maps.h"

namespace mlbpf {

// A placed one is anonymous memory that lies far from where the kernel would have put it.
enum class SegmentKind : uint8_t { kHeap, kStack, kMapping, kPlaced, kInaccessible };

struct Segment {
  Mapping mapping;
  SegmentKind kind = SegmentKind::kMapping;
  int64_t rss_bytes = 0;
  int64_t pss_bytes = 0;
  int64_t private_bytes = 0;
  int64_t anon_bytes = 0;
  int64_t swap_bytes = 0;
};

// By address. Needs the right to read the process's memory, which its own user has.
absl::StatusOr<std::vector<Segment>> ReadSegments(const ProcessDir& process);

}  // namespace mlbpf
