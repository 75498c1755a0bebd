// Pairs the items of two lists, such as the sites of two snapshots, by keys.
#pragma once

#include <algorithm>
#include <functional>
#include <string>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"

namespace mlbpf {

// The items of each side that stand for the same thing.
template <typename T>
struct Match {
  std::vector<const T*> before;
  std::vector<const T*> after;

  bool paired() const { return !before.empty() && !after.empty(); }
  const T& newest() const { return after.empty() ? *before.front() : *after.front(); }
  // Calls `add(item, sign)` so that the sum is the change.
  void ForEach(const std::function<void(const T&, int)>& add) const {
    for (const T* item : before) add(*item, -1);
    for (const T* item : after) add(*item, +1);
  }
};

// Matches items by ever looser keys. Each round sees only what the earlier ones left.
template <typename T>
class Matcher {
 public:
  using Key = std::function<std::string(const T&)>;

  Matcher(const std::vector<T>& before, const std::vector<T>& after) {
    for (const T& item : before) rest_.before.push_back(&item);
    for (const T& item : after) rest_.after.push_back(&item);
  }

  // The groups that have items on both sides.
  std::vector<Match<T>> Take(const Key& key) {
    if (!rest_.paired()) return {};
    std::vector<Match<T>> taken;
    for (Match<T>& group : TakeRest(key)) {
      if (group.paired()) {
        taken.push_back(std::move(group));
      } else {
        PutBack(group);
      }
    }
    return taken;
  }

  // All groups, in the order of the second side and then of the first.
  std::vector<Match<T>> TakeRest(const Key& key) {
    std::vector<Match<T>> groups;
    absl::flat_hash_map<std::string, size_t> positions;
    for (const auto side : {&Match<T>::after, &Match<T>::before}) {
      for (const T* item : std::exchange(rest_.*side, {})) {
        const auto [position, is_new] = positions.try_emplace(key(*item), groups.size());
        if (is_new) groups.emplace_back();
        (groups[position->second].*side).push_back(item);
      }
    }
    return groups;
  }

  const Match<T>& rest() const { return rest_; }

  void PutBack(const Match<T>& group) {
    rest_.before.insert(rest_.before.end(), group.before.begin(), group.before.end());
    rest_.after.insert(rest_.after.end(), group.after.begin(), group.after.end());
  }

 private:
  Match<T> rest_;
};

// Pairs a group's items in their order, and leaves in it those that have no partner.
template <typename T>
void PairOff(Match<T>& group, std::vector<Match<T>>& pairs) {
  const size_t count = std::min(group.before.size(), group.after.size());
  for (size_t i = 0; i < count; ++i) pairs.push_back({{group.before[i]}, {group.after[i]}});
  group.before.erase(group.before.begin(), group.before.begin() + count);
  group.after.erase(group.after.begin(), group.after.begin() + count);
}

}  // namespace mlbpf
