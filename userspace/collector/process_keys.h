// Gives each program a key that no earlier one with its pid has had.
#pragma once

#include <sys/types.h>

#include <algorithm>
#include <cstdint>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "model/snapshot.h"

namespace mlbpf {

class ProcessKeys {
 public:
  // A service meets millions of pids. Once it forgets them, it goes on above all their generations.
  ProcessKey Next(pid_t pid) {
    constexpr size_t kPidsRemembered = 14'000;
    if (generations_.size() == kPidsRemembered) {
      for (const auto& [known, next] : std::exchange(generations_, {})) {
        first_generation_ = std::max(first_generation_, next);
      }
    }
    generations_.reserve(kPidsRemembered);
    return {pid, generations_.try_emplace(pid, first_generation_).first->second++};
  }

 private:
  absl::flat_hash_map<pid_t, uint32_t> generations_;
  uint32_t first_generation_ = 0;
};

}  // namespace mlbpf
