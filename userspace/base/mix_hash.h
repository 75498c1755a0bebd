// A hash that is the same in every run, unlike Abseil's.
#pragma once

#include <cstdint>

namespace mlbpf {

inline uint64_t MixHash(uint64_t hash, uint64_t more) {
  hash = (hash ^ more) * 0x9e3779b97f4a7c15;
  return hash ^ hash >> 29;
}

}  // namespace mlbpf
