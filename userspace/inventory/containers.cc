#include "inventory/containers.h"

#include <algorithm>
#include <cstdint>
#include <string>
#include <tuple>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "analysis/inventories.h"
#include "inventory/block_table.h"
#include "model/block.h"
#include "scan/block_index.h"
#include "scan/pointer_lists.h"

namespace mlbpf {
namespace {

constexpr size_t kLongestChain = 1000;
constexpr size_t kLongestPath = 4;
constexpr int64_t kFewestElements = 4;

// What one holder retains.
struct Holding {
  absl::flat_hash_map<uint32_t, Amount> by_group;
  uint32_t largest_group = 0;
  BlockNumber nearest = kNoBlock;  // Of that group.
};

std::vector<Holding> FindHoldings(const HeapGraph& graph, const Groups& groups,
                                  const std::vector<RootNumber>& numbers) {
  std::vector<Holding> holdings(numbers.size());
  std::vector<Holding*> by_number(std::ranges::max(numbers) + 1);
  for (size_t i = 0; i < numbers.size(); ++i) by_number[numbers[i]] = &holdings[i];
  const auto holding_of = [&](BlockNumber block) {
    const RootNumber root = graph.arrivals[block].root;
    return root < by_number.size() ? by_number[root] : nullptr;
  };
  for (BlockNumber block = 0; block < graph.blocks.size(); ++block) {
    Holding* holding =
        graph.states[block].reach >= BlockState::kReachable ? holding_of(block) : nullptr;
    if (holding != nullptr)
      holding->by_group[groups.Of(graph, block)] +=
          {1, static_cast<int64_t>(graph.blocks.KindOf(block).size)};
  }
  // The buckets of a table can outweigh its entries, but it is the entries that a reader knows.
  for (Holding& holding : holdings) {
    holding.largest_group =
        std::ranges::max_element(holding.by_group, {}, [&](const auto& entry) {
          const bool is_buckets = groups.shapes[entry.first] == Shape::kPointers &&
                                  entry.second.blocks < kFewestElements;
          return std::pair(is_buckets ? entry.second.bytes / 16 : entry.second.bytes, entry.first);
        })->first;
  }
  size_t missing = holdings.size();
  for (size_t i = 0; i < graph.order.size() && missing > 0; ++i) {
    const BlockNumber block = graph.order[i];
    Holding* holding = holding_of(block);
    if (holding == nullptr || holding->nearest != kNoBlock ||
        groups.Of(graph, block) != holding->largest_group)
      continue;
    holding->nearest = block;
    --missing;
  }
  return holdings;
}

// The groups from the root down to the block, each once.
std::vector<uint32_t> ChainTo(const HeapGraph& graph, const Groups& groups, BlockNumber block) {
  std::vector<uint32_t> chain;
  for (size_t steps = 0; block != kNoBlock && steps < kLongestChain;
       ++steps, block = graph.arrivals[block].parent) {
    const uint32_t group = groups.Of(graph, block);
    if (std::ranges::count(chain, group) == 0) chain.push_back(group);
  }
  std::ranges::reverse(chain);
  return chain;
}

// The nodes of libstdc++'s hash tables form one list, so nearly each points to another.
bool AreAllChained(const HeapGraph& graph, const Groups& groups, uint32_t group) {
  constexpr int kSamples = 1000;
  int seen = 0;
  int chained = 0;
  for (BlockNumber block = 0; block < graph.blocks.size() && seen < kSamples; ++block) {
    if (graph.states[block].reach == BlockState::kGone || groups.Of(graph, block) != group)
      continue;
    bool has_next = false;
    graph.pointers.ForEach(block, [&](BlockNumber to, PointerKind, size_t) {
      has_next |= groups.shapes[groups.Of(graph, to)] == Shape::kHashNode;
    });
    ++seen;
    chained += has_next;
  }
  return 10 * chained >= 9 * seen;
}

bool IsPythonContainer(const std::string& type) {
  return type == "dict" || type == "list" || type == "set" || type.starts_with("collections.");
}

// The first such container on the way counts. Its elements are known by their class if they have
// one, which the dot of its module tells. False if there is none.
bool DescribePython(const Groups& groups, const std::vector<uint32_t>& chain,
                    const Holding& holding, Holder& holder) {
  const auto container = std::ranges::find_if(
      chain, [&](uint32_t group) { return IsPythonContainer(groups.groups[group].type); });
  if (container == chain.end()) return false;
  const auto& [element, amount] =
      *std::ranges::max_element(holding.by_group, {}, [&](const auto& entry) {
        const std::string& type = groups.groups[entry.first].type;
        const bool is_much = !type.empty() && entry.second.blocks >= kFewestElements;
        const bool is_class =
            type.find('.') != type.npos && 20 * entry.second.blocks >= holder.retained.blocks;
        return std::tuple(is_much && is_class, is_much, entry.second.bytes, entry.first);
      });
  if (amount.blocks < kFewestElements) return false;
  holder.container = groups.groups[*container].type;
  holder.elements = amount.blocks;
  holder.element = GroupName(groups.groups[element], amount.blocks);
  for (auto step = chain.begin(); step != container && holder.path.size() < kLongestPath; ++step)
    holder.path.push_back(GroupName(groups.groups[*step], 1));
  return true;
}

std::string ContainerOf(const HeapGraph& graph, const Groups& groups, uint32_t group) {
  switch (groups.shapes[group]) {
    case Shape::kListNode:
      return "list";
    case Shape::kTreeNode:
      return "tree";
    case Shape::kMapNode:
      return "std::map";
    case Shape::kHashNode:
      return AreAllChained(graph, groups, group) ? "std::unordered_map" : "hash table";
    default:
      return "";
  }
}

void Describe(const HeapGraph& graph, const Groups& groups, Holding& holding, Holder& holder) {
  const std::vector<uint32_t> chain = ChainTo(graph, groups, holding.nearest);
  if (DescribePython(groups, chain, holding, holder)) return;
  // The container is where the blocks multiply most.
  size_t step = chain.size() - 1;
  int64_t widest = 1;
  int64_t best_factor = kFewestElements - 1;
  for (size_t i = 0; i < chain.size(); ++i) {
    const int64_t count = holding.by_group[chain[i]].blocks;
    if (count / widest > best_factor) {
      best_factor = count / widest;
      step = i;
    }
    widest = std::max(widest, count);
  }
  // A deque's elements lie behind two levels of arrays.
  while (step + 1 < chain.size() && groups.shapes[chain[step]] == Shape::kPointers &&
         holding.by_group[chain[step + 1]].blocks > holding.by_group[chain[step]].blocks)
    ++step;
  const bool has_container = best_factor >= kFewestElements;
  uint32_t element = chain[step];
  holder.elements = holding.by_group[element].blocks;
  if (has_container) holder.container = ContainerOf(graph, groups, element);
  if (has_container && holder.container.empty()) {
    holder.container =
        step == 0 || groups.groups[chain[step - 1]].type.empty() ? "array" : "collection";
  } else if (has_container && groups.groups[element].element.empty() && step + 1 < chain.size()) {
    const auto typed = std::find_if(chain.begin() + step, chain.end(), [&](uint32_t group) {
      return !groups.groups[group].type.empty();
    });
    if (typed != chain.end()) element = *typed;
    holder.elements = holding.by_group[element].blocks;
  }
  const BlockGroup& group = groups.groups[element];
  holder.element =
      has_container && !group.element.empty() ? group.element : GroupName(group, holder.elements);
  int64_t bytes = 0;
  for (size_t i = step; i < chain.size(); ++i) bytes += holding.by_group[chain[i]].bytes;
  if (group.type.empty() && group.element.empty() && 4 * bytes < 3 * holder.retained.bytes &&
      !IsNode(groups.shapes[element])) {
    holder.container.clear();
    holder.element = "blocks of several sizes";
    holder.elements = holder.retained.blocks;
  }
  for (size_t i = 0; i < std::min(step, kLongestPath); ++i) {
    // The last array on the way is the container's own.
    if (i + 1 < step ||
        (groups.shapes[chain[i]] != Shape::kPointers && holder.container != "array"))
      holder.path.push_back(GroupName(groups.groups[chain[i]], 1));
  }
}

}  // namespace

void DescribeContainers(const HeapGraph& graph, const Groups& groups,
                        const std::vector<RootNumber>& numbers, std::vector<Holder>& holders) {
  if (holders.empty()) return;
  std::vector<Holding> holdings = FindHoldings(graph, groups, numbers);
  for (size_t i = 0; i < holders.size(); ++i) Describe(graph, groups, holdings[i], holders[i]);
}

}  // namespace mlbpf
