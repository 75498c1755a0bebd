#include "store/thinning.h"

#include <set>
#include <tuple>

namespace mlbpf {
namespace {

// The first in a period of the clock stays the first, so a landmark is one from the day it is made.
bool IsLandmark(const SnapshotSummary& snapshot, absl::Time previous, absl::Time newest) {
  const absl::Duration age = newest - snapshot.time;
  const int64_t period = age <= absl::Minutes(61)         ? 60
                         : age <= absl::Hours(7 * 24 + 1) ? 60 * 60
                                                          : 24 * 60 * 60;
  return snapshot.final ||
         absl::ToUnixSeconds(snapshot.time) / period != absl::ToUnixSeconds(previous) / period;
}

}  // namespace

std::vector<int64_t> ThinningOrder(std::span<const SnapshotSummary> snapshots) {
  if (snapshots.size() < 2) return {};
  const absl::Time newest = snapshots.back().time;
  struct Node {
    size_t previous = 0;
    size_t next = 0;
    bool landmark = false;
  };
  std::vector<Node> nodes(snapshots.size());
  const auto worth = [&](size_t i) {
    // The clock may have been set back, so nothing here relies on the times being in order.
    const absl::Duration gap = snapshots[nodes[i].next].time - snapshots[nodes[i].previous].time;
    const absl::Duration age = absl::AbsDuration(newest - snapshots[i].time) + absl::Nanoseconds(1);
    return std::tuple(nodes[i].landmark, absl::FDivDuration(absl::AbsDuration(gap), age), i);
  };

  std::set<std::tuple<bool, double, size_t>> queue;
  for (size_t i = 1; i + 1 < snapshots.size(); ++i) {
    nodes[i] = {i - 1, i + 1, IsLandmark(snapshots[i], snapshots[i - 1].time, newest)};
    if (snapshots[i].name.empty()) queue.insert(worth(i));
  }
  const auto relink = [&](size_t i, size_t Node::*side, size_t neighbour) {
    const bool queued = queue.erase(worth(i)) > 0;
    nodes[i].*side = neighbour;
    if (queued) queue.insert(worth(i));
  };

  std::vector<int64_t> order;
  while (!queue.empty()) {
    const size_t i = std::get<size_t>(queue.extract(queue.begin()).value());
    order.push_back(snapshots[i].number);
    relink(nodes[i].previous, &Node::next, nodes[i].next);
    relink(nodes[i].next, &Node::previous, nodes[i].previous);
  }
  if (snapshots.front().name.empty()) order.push_back(snapshots.front().number);
  return order;
}

}  // namespace mlbpf
