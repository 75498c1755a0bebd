// The cheapest set of edges that parts one node of a graph from another.
#pragma once

#include <cstddef>
#include <limits>
#include <vector>

namespace mlbpf {

class MinCut {
 public:
  static constexpr size_t kSource = 0;
  static constexpr size_t kSink = 1;
  static constexpr double kUncuttable = std::numeric_limits<double>::infinity();

  size_t AddNode();
  // Gives the edge's number. Every path to the sink must have an edge that can be cut.
  size_t AddEdge(size_t from, size_t to, double cost);

  // Of several cuts that cost the same, it takes the one nearest to the source.
  void Solve();
  bool IsCut(size_t edge) const;

 private:
  struct Edge {
    size_t to;
    double spare;
  };

  // Finds the nodes that more can flow to. True if the sink is one of them.
  bool Search();

  std::vector<Edge> edges_;  // Each is followed by its reverse.
  std::vector<std::vector<size_t>> edges_from_{2};
  std::vector<size_t> reached_by_;
};

}  // namespace mlbpf
