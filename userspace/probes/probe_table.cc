#include "probes/probe_table.h"

#include <algorithm>
#include <cstring>

namespace mlbpf {

absl::StatusOr<std::shared_ptr<const uint32_t>> ProbeTable::Store(
    const std::vector<abi::Probe>& probes) {
  std::erase_if(runs_, [](const auto& run) { return run.second.first.expired(); });
  uint32_t gap = 0;
  for (const auto& [start, run] : runs_) {
    if (std::shared_ptr<const uint32_t> same = run.first.lock();
        same && run.size == probes.size() &&
        std::memcmp(&entries_[start], probes.data(), run.size * sizeof(abi::Probe)) == 0) {
      return same;
    }
    if (gap + probes.size() > start) gap = start + run.size;
  }
  if (gap + probes.size() > entries_.size()) {
    return absl::ResourceExhaustedError("there are too many places to probe");
  }
  std::ranges::copy(probes, &entries_[gap]);
  const auto first = std::make_shared<const uint32_t>(gap);
  runs_[gap] = {probes.size(), first};
  return first;
}

}  // namespace mlbpf
