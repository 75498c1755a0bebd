#include "collector/ended_processes.h"

#include <algorithm>
#include <optional>
#include <utility>
#include <vector>

#include "analysis/outcome.h"
#include "model/block.h"

namespace mlbpf {

void EndedProcesses::Keep(uint64_t order, Process ended) {
  Process& kept = processes_[order] = std::move(ended);
  if (std::min({limits_.all, limits_.with_findings, limits_.without_findings}) == SIZE_MAX) return;
  // What a rule suppresses is no finding. The names that it needs are not waited for.
  if (kept.scanned) context_.stacks.Name(absl::ZeroDuration());
  ApplyRules(order, kept);

  const bool is_full = processes_.size() > limits_.all;
  if (healthy_.size() > limits_.without_findings || (is_full && !healthy_.empty())) {
    processes_.erase(healthy_.extract(healthy_.begin()).value());
  } else if (with_findings_.size() > limits_.with_findings || is_full) {
    processes_.erase(with_findings_.extract(with_findings_.begin()).value());
  }
}

void EndedProcesses::ApplyRules(uint64_t order, Process& ended) {
  context_.options.suppressions.Apply(ended);
  const bool has_findings = OutcomeOf(ended).has_findings();
  (has_findings ? with_findings_ : healthy_).insert(order);
  (has_findings ? healthy_ : with_findings_).erase(order);
}

std::map<uint64_t, Process> EndedProcesses::TakeAll() {
  healthy_.clear();
  with_findings_.clear();
  return std::exchange(processes_, {});
}

std::map<uint64_t, Process> EndedProcesses::List() {
  std::map<uint64_t, Process> copies;
  for (auto& [order, ended] : processes_) {
    // Names and rules may have come since it ended.
    ApplyRules(order, ended);
    std::optional<std::vector<Block>> blocks = std::exchange(ended.blocks, std::nullopt);
    copies.emplace(order, ended).first->second.freed_blocks.clear();
    ended.blocks = std::move(blocks);
  }
  return copies;
}

}  // namespace mlbpf
