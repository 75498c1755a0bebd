#include "inventory/heap_graph.h"

#include <utility>

#include "base/huge_pages.h"

namespace mlbpf {
namespace {

class Spreader {
 public:
  explicit Spreader(HeapGraph& graph) : graph_(graph) {}

  void Arrive(BlockNumber block, PointerKind kind, Arrival arrival) {
    BlockState& state = graph_.states[block];
    if (state.reach != BlockState::kUnreached) return;
    const bool is_reached = reach_ == BlockState::kPossiblyLost || state.Takes(kind);
    if (!is_reached && state.is_waiting) return;
    if (graph_.has_holders) graph_.arrivals[block] = arrival;
    if (is_reached) return Enter(block);
    state.is_waiting = true;
  }

  // The blocks further down the queue are fetched in three stages, so that cache misses overlap.
  void Run() {
    constexpr size_t kStage = 12;
    const PointerLists& pointers = graph_.pointers;
    const std::vector<BlockNumber>& queue = graph_.order;
    for (; next_ < queue.size(); ++next_) {
      const size_t waiting = queue.size() - next_;
      if (waiting > 3 * kStage) {
        pointers.PrefetchHead(queue[next_ + 3 * kStage]);
        pointers.PrefetchList(queue[next_ + 2 * kStage]);
        if (graph_.has_holders) FetchAhead(&graph_.arrivals[queue[next_ + kStage]]);
        pointers.ForEach(queue[next_ + kStage], [&](BlockNumber to, PointerKind, size_t) {
          FetchAhead(&graph_.states[to]);
          if (graph_.has_holders) FetchAhead(&graph_.arrivals[to]);
        });
      }
      const BlockNumber from = queue[next_];
      const RootNumber root = graph_.has_holders ? graph_.arrivals[from].root : 0;
      pointers.ForEach(from, [&](BlockNumber to, PointerKind kind, size_t) {
        if (waiting < kStage) pointers.PrefetchHead(to);
        Arrive(to, kind, {from, root});
      });
    }
  }

  void RunFromWaiting() {
    reach_ = BlockState::kPossiblyLost;
    for (BlockNumber block = 0; block < graph_.states.size(); ++block) {
      const BlockState state = graph_.states[block];
      if (state.is_waiting && state.reach == BlockState::kUnreached) Enter(block);
    }
    Run();
  }

 private:
  void Enter(BlockNumber block) {
    graph_.states[block].reach = reach_;
    graph_.order.push_back(block);
  }

  HeapGraph& graph_;
  BlockState::Reach reach_ = BlockState::kReachable;
  size_t next_ = 0;  // The first block of the order whose pointers have not been followed.
};

}  // namespace

HeapGraph::HeapGraph(BlockTable table, bool with_holders)
    : blocks(std::move(table)),
      listed(blocks.size()),
      pointers(listed, /*numbers_all=*/false, room_for_new()),
      has_holders(with_holders) {
  ReserveHuge(states, listed + room_for_new());
  states.resize(blocks.size());
}

void HeapGraph::Spread(const RootTable& roots) {
  if (has_holders) {
    ReserveHuge(arrivals, blocks.size());
    arrivals.resize(blocks.size());
  }
  ReserveHuge(order, blocks.size());
  Spreader spreader(*this);
  for (const RootRank rank : {RootRank::kVariable, RootRank::kThread, RootRank::kOther}) {
    for (const Seed& seed : seeds) {
      if (roots[seed.root].rank == rank)
        spreader.Arrive(seed.to, static_cast<PointerKind>(seed.kind), {kNoBlock, seed.root});
    }
    spreader.Run();
  }
  spreader.RunFromWaiting();
}

void HeapGraph::ForgetPointers() {
  pointers = PointerLists(0, /*numbers_all=*/false);
  seeds = std::deque<Seed>();
  arrivals = std::vector<Arrival>();
  order = std::vector<BlockNumber>();
}

}  // namespace mlbpf
