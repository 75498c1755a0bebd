#include "inventory/shapes.h"

#include <array>
#include <cstdint>
#include <map>
#include <vector>

#include "base/huge_pages.h"
#include "inventory/block_table.h"
#include "scan/block_index.h"
#include "scan/pointer_lists.h"

namespace mlbpf {
namespace {

struct Links {
  uint8_t count : 2 = 0;  // To blocks of its own size, up to three.
  bool is_linked_to : 1 = false;
  bool is_in_array : 1 = false;

  bool is_node() const { return count != 0 || is_linked_to; }
};

struct SizeVotes {
  std::array<uint64_t, 4> by_count = {};  // Of the linked blocks, as are the next two.
  uint64_t in_array = 0;
  uint64_t like_map = 0;

  Shape Decide() const {
    const uint64_t nodes = by_count[0] + by_count[1] + by_count[2] + by_count[3];
    const auto is_common = [&](uint64_t count) { return 10 * count >= nodes; };
    if (nodes == 0) return Shape::kNone;
    if (2 * like_map > nodes) return Shape::kMapNode;
    if (is_common(by_count[3]) || (is_common(by_count[2]) && is_common(by_count[0])))
      return Shape::kTreeNode;
    return 4 * in_array >= nodes ? Shape::kHashNode : Shape::kListNode;
  }
};

bool MayBeNode(const BlockKind& kind) {
  return kind.shape != Shape::kObject && kind.shape != Shape::kObjects;
}

std::vector<Links> CountLinks(const HeapGraph& graph) {
  constexpr BlockNumber kAhead = 16;
  const BlockTable& blocks = graph.blocks;
  std::vector<Links> links;
  ReserveHuge(links, blocks.size());
  links.resize(blocks.size());
  for (BlockNumber from = 0; from < blocks.size(); ++from) {
    if (from + kAhead < blocks.size()) {
      graph.pointers.ForEach(from + kAhead, [&](BlockNumber to, PointerKind, size_t) {
        blocks.Prefetch(to);
        FetchAhead(&links[to]);
      });
    }
    const BlockKind& source = blocks.KindOf(from);
    if (!MayBeNode(source)) continue;
    graph.pointers.ForEach(from, [&](BlockNumber to, PointerKind kind, size_t) {
      const BlockKind& target = blocks.KindOf(to);
      if (kind != PointerKind::kStart || !MayBeNode(target)) return;
      if (target.size == source.size) {
        if (links[from].count < 3) ++links[from].count;
        links[to].is_linked_to = true;
      } else if (source.shape == Shape::kPointers) {
        links[to].is_in_array = true;
      }
    });
  }
  return links;
}

}  // namespace

void FindNodes(HeapGraph& graph) {
  BlockTable& blocks = graph.blocks;
  const std::vector<Links> links = CountLinks(graph);
  std::map<uint64_t, SizeVotes> by_size;
  std::vector<SizeVotes*> votes;  // By kind.
  for (const BlockKind& kind : blocks.kinds()) votes.push_back(&by_size[kind.size]);
  for (BlockNumber block = 0; block < blocks.size(); ++block) {
    if (!links[block].is_node()) continue;
    SizeVotes& vote = *votes[blocks.KindNumber(block)];
    ++vote.by_count[links[block].count];
    vote.in_array += links[block].is_in_array;
    vote.like_map += blocks.KindOf(block).shape == Shape::kMapNode;
  }
  std::vector<Shape> shapes;
  shapes.reserve(votes.size());
  for (const SizeVotes* vote : votes) shapes.push_back(vote->Decide());
  for (BlockNumber block = 0; block < blocks.size(); ++block) {
    BlockKind kind = blocks.KindOf(block);
    const Shape shape = shapes[blocks.KindNumber(block)];
    if (links[block].is_node() ||
        (shape == Shape::kHashNode && links[block].is_in_array && kind.shape == Shape::kNone)) {
      kind.shape = shape;
    } else if (kind.shape == Shape::kMapNode) {
      kind.shape = Shape::kNone;
    } else {
      continue;
    }
    blocks.SetKind(block, kind);
  }
}

}  // namespace mlbpf
