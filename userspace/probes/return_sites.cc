#include "probes/return_sites.h"

#include <algorithm>
#include <cstdlib>
#include <map>
#include <set>
#include <utility>

#include "probes/min_cut.h"

namespace mlbpf {
namespace {

// In traps on an emulated instruction. Virtual machines range from 4 to 16.
constexpr double kSingleStepCost = 6;
// A branch goes either way as often, unless one way returns zero, which is a failure.
constexpr double kFailureShare = 1.0 / 16;
constexpr int kFrequencyPasses = 6;
constexpr int kMaxFrameBytes = 16384;

// The bits of Ending::zeroed that a store sets. None if it may change the block in another way.
std::optional<uint8_t> ZeroedBy(const abi::Store& store, std::optional<Register> block) {
  // A store to a small offset from another register may go through a copy of the block's address.
  constexpr int64_t kNearBlock = 64;
  if (!block) return 0;
  if (store.size == 0 || store.index == block) return std::nullopt;
  const bool indexed = store.index != abi::kZeroRegister;
  if (store.base != block) {
    if (indexed || std::abs(store.displacement) >= kNearBlock) return 0;
    return std::nullopt;
  }
  if (indexed || store.source != abi::kZeroRegister || store.immediate != 0 ||
      store.displacement < 0 || store.displacement + store.size > abi::kZeroedBytes ||
      (store.displacement | store.size) % 4 != 0) {
    return std::nullopt;
  }
  return ((1 << store.size / 4) - 1) << store.displacement / 4;
}

// What is known before `instruction`, if `ending` is known after it.
std::optional<Ending> EndingBefore(const Instruction& instruction, Ending ending,
                                   LateStores stores) {
  if (!instruction.understood) return std::nullopt;
  if (instruction.writes_memory && stores != LateStores::kAny) {
    const std::optional<uint8_t> zeroed = ZeroedBy(instruction.store, ending.result);
    if (!zeroed || stores == LateStores::kNone) return std::nullopt;
    ending.zeroed |= *zeroed;
  }
  if (instruction.writes && instruction.writes == ending.result) {
    if (!instruction.copies && !instruction.clears) return std::nullopt;
    ending.result = instruction.copies;
  }
  if (ending.result == abi::kRegSp) return std::nullopt;

  if (ending.frame == abi::kRegSp && instruction.stack_from_frame) {
    ending.frame = abi::kRegFp;
    ending.distance += *instruction.stack_from_frame;
  } else if (instruction.writes == ending.frame) {
    return std::nullopt;
  } else if (ending.frame == abi::kRegSp) {
    ending.distance -= instruction.stack_growth;
  }
  return std::abs(ending.distance) < kMaxFrameBytes ? std::optional(ending) : std::nullopt;
}

class ReturnPlacer {
 public:
  ReturnPlacer(const std::vector<ReturningFunction>& functions, LateStores stores,
               double probe_price)
      : stores_(stores), probe_price_(probe_price) {
    BuildGraph(functions);
    while (FindMoreEndings()) continue;
    EstimateFrequencies();
  }

  std::vector<ReturnSite> Place() {
    for (auto& [address, node] : nodes_) {
      if (node.ending) node.cut_node = cut_.AddNode();
    }
    for (const auto& [address, node] : nodes_) AddEdgesOf(node);
    cut_.Solve();
    std::vector<ReturnSite> sites;
    for (const auto& [edge, site] : candidates_) {
      if (cut_.IsCut(edge)) sites.push_back(site);
    }
    std::ranges::stable_sort(sites, {}, &ReturnSite::frequency);
    return sites;
  }

 private:
  using Flow = Instruction::Flow;

  struct Node {
    const Instruction* instruction = nullptr;
    Node* next = nullptr;
    Node* target = nullptr;
    // Calls may arrive here by no jump that is known: at a function's start, from a jump table or
    // with an exception.
    bool is_entered = true;
    bool is_before_entry_probe = false;
    double calls = 0;
    double frequency = 0;
    std::optional<Ending> ending;
    size_t cut_node = 0;
  };

  void BuildGraph(const std::vector<ReturningFunction>& functions) {
    std::set<uint64_t> targets;
    for (const ReturningFunction& function : functions) {
      targets.insert(function.address);
      for (const auto& [address, instruction] : function.exits->instructions) {
        nodes_[address].instruction = &instruction;
        if (instruction.IsDirectJump()) targets.insert(instruction.target);
      }
    }
    uint64_t falls_to = 0;
    for (auto node = nodes_.begin(); node != nodes_.end();) {
      const Instruction& instruction = *node->second.instruction;
      const bool is_reached = node->first == falls_to || targets.contains(node->first);
      if (instruction.is_nop && !is_reached) {
        node = nodes_.erase(node);  // It is padding.
        continue;
      }
      node->second.is_entered = !is_reached;
      falls_to = instruction.FallsThrough() ? instruction.end() : 0;
      ++node;
    }
    for (auto& [address, node] : nodes_) {
      if (node.instruction->FallsThrough()) node.next = At(node.instruction->end());
      if (node.instruction->IsDirectJump()) node.target = At(node.instruction->target);
    }
    for (const ReturningFunction& function : functions) MarkEntrances(function);
  }

  void MarkEntrances(const ReturningFunction& function) {
    Node* node = At(function.address);
    node->is_entered = true;
    node->calls += function.calls;
    for (; node && node->instruction->address < function.entry_probe; node = node->next) {
      node->is_before_entry_probe = true;
    }
    for (const uint64_t address : function.exits->table_targets) {
      if (Node* target = At(address)) target->is_entered = true;
    }
  }

  Node* At(uint64_t address) {
    const auto node = nodes_.find(address);
    return node == nodes_.end() ? nullptr : &node->second;
  }

  static bool IsBranch(const Node& node) { return node.instruction->condition != abi::kAlways; }

  std::optional<Ending> EndingAt(const Node& node) const {
    const auto of = [](const Node* other) { return other ? other->ending : std::nullopt; };
    if (node.instruction->flow == Flow::kReturn) return Ending();
    if (node.is_before_entry_probe) return std::nullopt;
    if (node.instruction->flow == Flow::kJump) return of(node.target);
    if (IsBranch(node)) return of(node.next) == of(node.target) ? of(node.next) : std::nullopt;
    if (node.instruction->flow != Flow::kNext || !of(node.next)) return std::nullopt;
    return EndingBefore(*node.instruction, *of(node.next), stores_);
  }

  // An ending is known only once it is known on all ways on, so never within a loop.
  bool FindMoreEndings() {
    bool found = false;
    for (auto entry = nodes_.rbegin(); entry != nodes_.rend(); ++entry) {
      Node& node = entry->second;
      if (node.ending) continue;
      node.ending = EndingAt(node);
      found |= node.ending.has_value();
    }
    return found;
  }

  static double ShareTaken(const Node& node) {
    const auto fails = [](const Node* way) { return way && way->ending && !way->ending->result; };
    if (node.instruction->flow == Flow::kJump) return 1;
    if (!node.instruction->IsDirectJump()) return 0;
    if (fails(node.target) == fails(node.next)) return 0.5;
    return fails(node.target) ? kFailureShare : 1 - kFailureShare;
  }

  // Each pass carries the calls forwards, and leaves those that jump backwards for the next.
  void EstimateFrequencies() {
    for (int pass = 0; pass < kFrequencyPasses; ++pass) {
      for (auto& [address, node] : nodes_) {
        const double calls = std::exchange(node.calls, 0);
        if (calls == 0) continue;
        node.frequency += calls;
        if (node.target) node.target->calls += calls * ShareTaken(node);
        if (node.next) node.next->calls += calls * (1 - ShareTaken(node));
      }
    }
  }

  // A way back through a call does not count: mostly that call reports an error and never returns.
  static bool IsInLoop(const Node& start) {
    std::set<const Node*> seen;
    for (std::vector<const Node*> pending = {start.next, start.target}; !pending.empty();) {
      const Node* node = pending.back();
      pending.pop_back();
      if (node == &start) return true;
      if (!node || node->ending || node->instruction->flow == Flow::kCall) continue;
      if (seen.insert(node).second) pending.insert(pending.end(), {node->next, node->target});
    }
    return false;
  }

  void AddCandidate(size_t from, size_t to, const Node& node, const Ending& ending,
                    uint8_t condition) {
    const Instruction& instruction = *node.instruction;
    const double cost = node.frequency * (instruction.emulated ? 1 : kSingleStepCost);
    candidates_.emplace_back(
        cut_.AddEdge(from, to, cost + probe_price_),
        ReturnSite{instruction.address, ending, condition, instruction.emulated, node.frequency});
  }

  // Only code with a known ending is in the cut's graph. All other code is part of its source.
  void AddEdgesOf(const Node& node) {
    const Instruction& instruction = *node.instruction;
    size_t after = MinCut::kSource;
    if (node.ending) {
      if (node.is_entered) cut_.AddEdge(MinCut::kSource, node.cut_node, MinCut::kUncuttable);
      const bool returns = instruction.flow == Flow::kReturn;
      after = returns ? MinCut::kSink : cut_.AddNode();
      // The kernel refuses some prefixes, which instructions on registers alone never have.
      const bool is_plain = !instruction.touches_memory && !instruction.is_nop &&
                            (instruction.writes || instruction.stack_growth != 0);
      if (returns || instruction.emulated || is_plain) {
        AddCandidate(node.cut_node, after, node, *node.ending, abi::kAlways);
      } else {
        cut_.AddEdge(node.cut_node, after, MinCut::kUncuttable);
      }
    }
    for (const bool taken : {false, true}) {
      const Node* way = taken ? node.target : node.next;
      if (!way || !way->ending) continue;
      if (IsBranch(node) && instruction.emulated && !node.is_before_entry_probe &&
          !IsInLoop(node)) {
        AddCandidate(after, way->cut_node, node, *way->ending, instruction.condition ^ !taken);
      } else {
        cut_.AddEdge(after, way->cut_node, MinCut::kUncuttable);
      }
    }
  }

  const LateStores stores_;
  const double probe_price_;
  std::map<uint64_t, Node> nodes_;
  MinCut cut_;
  std::vector<std::pair<size_t, ReturnSite>> candidates_;  // With their edges.
};

}  // namespace

std::vector<ReturnSite> PlaceReturns(const std::vector<ReturningFunction>& functions,
                                     LateStores stores, double probe_price) {
  return ReturnPlacer(functions, stores, probe_price).Place();
}

}  // namespace mlbpf
