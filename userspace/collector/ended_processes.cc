#include "collector/ended_processes.h"

#include <algorithm>
#include <optional>
#include <vector>

#include "analysis/outcome.h"
#include "model/block.h"

namespace mlbpf {

void EndedProcesses::Keep(uint64_t order, Process ended) {
  Process& kept = processes_[order] = std::move(ended);
  if (std::min({limits_.all, limits_.with_findings, limits_.without_findings}) == SIZE_MAX) return;
  // What a rule suppresses is no finding. The names that it needs are not waited for.
  if (kept.scanned) context_.stacks.Name(absl::ZeroDuration());
  context_.options.suppressions.Apply(kept);

  std::vector<uint64_t> healthy;
  std::vector<uint64_t> others;
  for (const auto& [key, process] : processes_) {
    (OutcomeOf(process).has_findings() ? others : healthy).push_back(key);
  }
  const bool is_full = processes_.size() > limits_.all;
  if (healthy.size() > limits_.without_findings || (is_full && !healthy.empty())) {
    processes_.erase(healthy.front());
  } else if (others.size() > limits_.with_findings || is_full) {
    processes_.erase(others.front());
  }
}

std::map<uint64_t, Process> EndedProcesses::List() {
  std::map<uint64_t, Process> copies;
  for (auto& [order, ended] : processes_) {
    // Names and rules may have come since it ended.
    context_.options.suppressions.Apply(ended);
    std::optional<std::vector<Block>> blocks = std::exchange(ended.blocks, std::nullopt);
    copies.emplace(order, ended).first->second.freed_blocks.clear();
    ended.blocks = std::move(blocks);
  }
  return copies;
}

}  // namespace mlbpf
