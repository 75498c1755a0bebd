// The entries that the probes' cookies point to. Copies of a file, as in containers, share theirs.
#pragma once

#include <map>
#include <memory>
#include <span>
#include <vector>

#include "base/status.h"
#include "bpf/abi.h"

namespace mlbpf {

class ProbeTable {
 public:
  explicit ProbeTable(std::span<abi::Probe> entries = {}) : entries_(entries) {}

  // The index of the first. They stay for as long as the result is held, which any thread may do.
  absl::StatusOr<std::shared_ptr<const uint32_t>> Store(const std::vector<abi::Probe>& probes);

 private:
  struct Run {
    size_t size = 0;
    std::weak_ptr<const uint32_t> first;
  };

  std::span<abi::Probe> entries_;
  std::map<uint32_t, Run> runs_;  // By their first index.
};

}  // namespace mlbpf
