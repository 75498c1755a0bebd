#include "inventory/groups.h"

#include <algorithm>
#include <array>
#include <functional>
#include <map>
#include <utility>

#include "analysis/inventories.h"

namespace mlbpf {
namespace {

constexpr const char* kShapeNames[] = {
    "",         "", "", "text", "array of pointers", "list node", "tree node", "hash table node",
    "tree node"};

BlockGroup EmptyGroup(const BlockKind& kind, const std::string& type) {
  BlockGroup group = {.shape = kShapeNames[static_cast<int>(kind.shape)],
                      .block_bytes = static_cast<int64_t>(kind.size),
                      .verdicts = Verdicts()};
  if (kind.shape == Shape::kObject || kind.shape == Shape::kObjects) {
    group.type = kind.shape == Shape::kObject ? type : type + "[]";
  } else {
    group.element = type;
  }
  return group;
}

}  // namespace

Groups GroupBlocks(const HeapGraph& graph, const std::vector<std::string>& type_names) {
  const std::vector<BlockKind>& kinds = graph.blocks.kinds();
  std::vector<std::array<int64_t, 4>> counts(kinds.size());  // By reach.
  for (BlockNumber block = 0; block < graph.blocks.size(); ++block) {
    ++counts[graph.blocks.KindNumber(block)][graph.states[block].reach];
  }

  struct Entry {
    BlockGroup group;
    Shape shape{};
    int64_t most_of_one_size = 0;
    std::vector<uint32_t> kinds;
  };
  std::vector<Entry> entries;
  std::map<std::string, size_t> positions;
  for (uint32_t number = 0; number < kinds.size(); ++number) {
    const auto size = static_cast<int64_t>(kinds[number].size);
    const int64_t possible = counts[number][BlockState::kPossiblyLost];
    const int64_t others =
        counts[number][BlockState::kReachable] + counts[number][BlockState::kUnreached];
    if (possible + others == 0) continue;
    const BlockGroup empty = EmptyGroup(kinds[number], type_names[kinds[number].type]);
    const auto [position, is_new] = positions.try_emplace(GroupKey(empty), entries.size());
    Entry& entry = is_new ? entries.emplace_back(Entry{empty, kinds[number].shape})
                          : entries[position->second];
    entry.kinds.push_back(number);
    entry.group.live += {possible + others, (possible + others) * size};
    (*entry.group.verdicts)[Verdict::kPossiblyLost] += {possible, possible * size};
    (*entry.group.verdicts)[Verdict::kReachable] += {others, others * size};
    // An allocator may give one type blocks of several sizes.
    if (possible + others > entry.most_of_one_size) {
      entry.most_of_one_size = possible + others;
      entry.group.block_bytes = size;
    }
  }

  std::ranges::stable_sort(entries, std::greater(),
                           [](const Entry& entry) { return entry.group.live.bytes; });
  Groups result = {.by_kind = std::vector<uint32_t>(kinds.size())};
  for (Entry& entry : entries) {
    for (const uint32_t kind : entry.kinds) result.by_kind[kind] = result.groups.size();
    result.groups.push_back(std::move(entry.group));
    result.shapes.push_back(entry.shape);
  }
  return result;
}

void RecordLosses(const std::vector<Block>& suspects, const ScanVerdicts& verdicts,
                  int64_t unread_registers, std::vector<BlockGroup>& groups) {
  for (const Block& block : suspects) {
    Verdicts& amounts = *groups[static_cast<size_t>(block.site)].verdicts;
    const auto size = static_cast<int64_t>(block.size);
    amounts[Verdict::kReachable] += {-1, -size};
    amounts[block.verdict] += {1, size};
  }
  std::vector<int64_t> certain;  // Blocks, by group.
  for (const BlockGroup& group : groups) {
    const int64_t separate = (*group.verdicts)[Verdict::kDefinitelyLost].blocks;
    certain.push_back(separate > unread_registers ? separate : 0);
  }
  for (const auto& [sites, amount] : verdicts.owned) {
    BlockGroup& owner = groups[static_cast<size_t>(sites.first)];
    owner.owned.push_back({static_cast<uint32_t>(sites.second), amount});
    if ((*owner.verdicts)[Verdict::kDefinitelyLost].blocks > unread_registers)
      certain[owner.owned.back().group] += amount.blocks;
  }
  for (size_t i = 0; i < groups.size(); ++i)
    groups[i].uncertain = 2 * certain[i] < LostIn(groups[i]).blocks;
}

}  // namespace mlbpf
