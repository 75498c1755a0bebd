// The size of a process, as cheaply as the kernel can tell it.
#pragma once

#include <algorithm>
#include <cstdint>

namespace mlbpf {

struct Footprint {
  int64_t anon_bytes = 0;  // Resident.
  int64_t data_bytes = 0;  // Private writable mappings, whether touched or not.

  int64_t GrowthFrom(const Footprint& before) const {
    return std::max(anon_bytes - before.anon_bytes, data_bytes - before.data_bytes);
  }
};

}  // namespace mlbpf
