#include "inventory/holders.h"

#include <algorithm>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <numeric>
#include <optional>
#include <string>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "base/units.h"
#include "inventory/containers.h"
#include "inventory/type_finder.h"
#include "model/block.h"
#include "scan/block_index.h"
#include "scan/pointer_lists.h"

namespace mlbpf {
namespace {

constexpr size_t kMostHolders = 100;
// Words without a symbol that are this close may be one container, or neighbours in one array.
constexpr uint64_t kVariableReach = 64;
constexpr size_t kShortestArray = 32;

class HolderFinder {
 public:
  HolderFinder(HeapGraph& graph, const RootTable& roots)
      : graph_(graph), roots_(roots), leaders_(roots.size()) {
    std::iota(leaders_.begin(), leaders_.end(), 0);
  }

  // Gives the bytes of each holder. A holder past the roots is a pair of them.
  std::vector<Amount> Run() {
    FindConflicts();
    JoinArrays(Totals());
    ShareOut();
    return Totals();
  }

  std::pair<RootNumber, std::optional<RootNumber>> RootsOf(RootNumber holder) const {
    if (holder < roots_.size()) return {holder, std::nullopt};
    return pairs_[holder - roots_.size()];
  }

 private:
  bool IsReached(BlockNumber block) const {
    return graph_.states[block].reach >= BlockState::kReachable;
  }
  bool IsVariable(RootNumber root) const { return roots_[root].rank == RootRank::kVariable; }

  RootNumber Leader(RootNumber root) {
    if (root >= leaders_.size()) return root;
    while (leaders_[root] != root) root = leaders_[root] = leaders_[leaders_[root]];
    return root;
  }
  void Join(RootNumber one, RootNumber other) {
    one = Leader(one);
    other = Leader(other);
    leaders_[std::max(one, other)] = std::min(one, other);
  }
  bool AreNeighbours(RootNumber one, RootNumber other, uint64_t reach = kVariableReach) const {
    const Root& lower = roots_[std::min(one, other)];
    const Root& higher = roots_[std::max(one, other)];
    return lower.file != nullptr && lower.file == higher.file && lower.name.empty() &&
           higher.name.empty() && higher.address - lower.address <= reach;
  }

  void NotePointer(RootNumber source, BlockNumber to, bool is_from_root) {
    const Arrival& arrival = graph_.arrivals[to];
    if (arrival.root == source || !IsVariable(source) || !IsVariable(arrival.root)) return;
    if (AreNeighbours(source, arrival.root)) {
      Join(source, arrival.root);
    } else if (is_from_root || arrival.parent != kNoBlock) {
      if (rivals_.empty()) rivals_.resize(graph_.blocks.size(), kNoRival);
      rivals_[to] = source;
    }
  }

  void FindConflicts() {
    constexpr BlockNumber kAhead = 16;
    const auto counts = [&](BlockNumber to, PointerKind kind) {
      return kind == PointerKind::kStart && IsReached(to);
    };
    for (const Seed& seed : graph_.seeds) {
      if (counts(seed.to, static_cast<PointerKind>(seed.kind)))
        NotePointer(seed.root, seed.to, /*is_from_root=*/true);
    }
    for (BlockNumber from = 0; from < graph_.blocks.size(); ++from) {
      if (from + kAhead < graph_.blocks.size()) {
        graph_.pointers.ForEach(from + kAhead, [&](BlockNumber to, PointerKind, size_t) {
          FetchAhead(&graph_.arrivals[to]);
        });
      }
      if (graph_.states[from].reach != BlockState::kReachable) continue;
      const RootNumber source = graph_.arrivals[from].root;
      graph_.pointers.ForEach(from, [&](BlockNumber to, PointerKind kind, size_t) {
        if (graph_.arrivals[to].root != source && counts(to, kind))
          NotePointer(source, to, /*is_from_root=*/false);
      });
    }
  }

  // A long row of words without symbols is one array, but for any word that holds much by itself.
  void JoinArrays(const std::vector<Amount>& totals) {
    constexpr uint64_t kLargestStride = 1024 + kVariableReach;
    for (RootNumber first = 0, end = 0; first < roots_.size(); first = end) {
      int64_t bytes = totals[first].bytes;
      for (end = first + 1; end < roots_.size() && AreNeighbours(end - 1, end, kLargestStride);
           ++end)
        bytes += totals[end].bytes;
      std::optional<RootNumber> array;
      for (RootNumber root = first; end - first >= kShortestArray && root < end; ++root) {
        if (10 * totals[Leader(root)].bytes >= bytes) continue;
        if (!array) array = root;
        Join(*array, root);
      }
    }
  }

  void ShareOut() {
    if (rivals_.empty()) return;
    constexpr size_t kAhead = 16;
    absl::flat_hash_map<std::pair<RootNumber, RootNumber>, RootNumber> numbers;
    const std::vector<BlockNumber>& order = graph_.order;
    for (size_t i = 0; i < order.size(); ++i) {
      if (i + kAhead < order.size()) {
        FetchAhead(&graph_.arrivals[order[i + kAhead]]);
        FetchAhead(&rivals_[order[i + kAhead]]);
      }
      auto& [parent, root] = graph_.arrivals[order[i]];
      const RootNumber rival = Leader(rivals_[order[i]]);
      if (parent != kNoBlock && graph_.arrivals[parent].root >= roots_.size()) {
        root = graph_.arrivals[parent].root;
      } else if (rival != kNoRival && rival != Leader(root)) {
        const std::pair pair(std::min(rival, Leader(root)), std::max(rival, Leader(root)));
        const auto [entry, is_new] = numbers.try_emplace(pair, roots_.size() + pairs_.size());
        if (is_new) pairs_.push_back(pair);
        root = entry->second;
      }
    }
    rivals_ = std::vector<RootNumber>();
  }

  std::vector<Amount> Totals() {
    std::vector<Amount> totals(roots_.size() + pairs_.size());
    for (BlockNumber block = 0; block < graph_.blocks.size(); ++block) {
      if (!IsReached(block)) continue;
      RootNumber& root = graph_.arrivals[block].root;
      root = Leader(root);
      totals[root] += {1, static_cast<int64_t>(graph_.blocks.KindOf(block).size)};
    }
    return totals;
  }

  static constexpr RootNumber kNoRival = UINT32_MAX;

  HeapGraph& graph_;
  const RootTable& roots_;
  std::vector<RootNumber> leaders_;  // Words that are one variable lead to its first.
  std::vector<RootNumber>
      rivals_;  // By block: another variable that reaches it. Empty if none has one.
  std::vector<std::pair<RootNumber, RootNumber>> pairs_;
};

std::string NameOfRoot(const Root& root) {
  if (root.file == nullptr || !root.name.empty()) return root.name;
  return absl::StrCat(std::filesystem::path(root.file->module.path).filename().string(), "+",
                      FormatAddress(root.address));
}

}  // namespace

FoundHolders FindHolders(HeapGraph& graph, const RootTable& roots, const Groups& groups,
                         Symbolizer& symbolizer) {
  HolderFinder finder(graph, roots);
  const std::vector<Amount> totals = finder.Run();
  std::vector<RootNumber> ranked(totals.size());
  std::iota(ranked.begin(), ranked.end(), 0);
  std::erase_if(ranked, [&](RootNumber holder) { return totals[holder].blocks == 0; });
  std::ranges::stable_sort(ranked, std::greater(),
                           [&](RootNumber holder) { return totals[holder].bytes; });
  ranked.resize(std::min(ranked.size(), kMostHolders));

  std::vector<Holder> holders;
  std::vector<std::string> names;
  for (const RootNumber number : ranked) {
    const auto [first, second] = finder.RootsOf(number);
    holders.push_back({.module = roots[first].file ? roots[first].file->module.path : "",
                       .retained = totals[number]});
    names.insert(names.end(), {NameOfRoot(roots[first]), second ? NameOfRoot(roots[*second]) : ""});
  }
  names = DemangleAll(symbolizer, names);
  for (size_t i = 0; i < holders.size(); ++i) {
    holders[i].root = absl::StrReplaceAll(names[2 * i], {{"[abi:cxx11]", ""}});
    holders[i].shared_with = absl::StrReplaceAll(names[2 * i + 1], {{"[abi:cxx11]", ""}});
  }
  DescribeContainers(graph, groups, ranked, holders);
  return {std::move(holders), std::move(ranked)};
}

}  // namespace mlbpf
