#include "probes/min_cut.h"

#include <algorithm>
#include <cstdint>

namespace mlbpf {
namespace {

constexpr size_t kUnreached = SIZE_MAX;

}  // namespace

size_t MinCut::AddNode() {
  edges_from_.emplace_back();
  return edges_from_.size() - 1;
}

size_t MinCut::AddEdge(size_t from, size_t to, double cost) {
  const size_t edge = edges_.size();
  edges_from_[from].push_back(edge);
  edges_from_[to].push_back(edge + 1);
  edges_.push_back({to, cost});
  edges_.push_back({from, 0});
  return edge;
}

bool MinCut::Search() {
  reached_by_.assign(edges_from_.size(), kUnreached);
  reached_by_[kSource] = 0;
  std::vector<size_t> queue = {kSource};
  for (size_t next = 0; next < queue.size(); ++next) {
    for (const size_t edge : edges_from_[queue[next]]) {
      const auto [to, spare] = edges_[edge];
      if (spare <= 0 || reached_by_[to] != kUnreached) continue;
      reached_by_[to] = edge;
      if (to == kSink) return true;
      queue.push_back(to);
    }
  }
  return false;
}

// The algorithm of Edmonds and Karp: the edges that the greatest flow fills are the cut.
void MinCut::Solve() {
  while (Search()) {
    std::vector<size_t> path;
    double flow = kUncuttable;
    for (size_t node = kSink; node != kSource; node = edges_[path.back() ^ 1].to) {
      path.push_back(reached_by_[node]);
      flow = std::min(flow, edges_[path.back()].spare);
    }
    for (const size_t edge : path) {
      edges_[edge].spare -= flow;
      edges_[edge ^ 1].spare += flow;
    }
  }
}

bool MinCut::IsCut(size_t edge) const {
  return reached_by_[edges_[edge ^ 1].to] != kUnreached &&
         reached_by_[edges_[edge].to] == kUnreached;
}

}  // namespace mlbpf
