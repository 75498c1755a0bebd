#include "session/thread_ledger.h"

#include <map>

#include "base/clock.h"

namespace mlbpf {

void ThreadLedger::Apply(const FinishedCall& call, int word_size) {
  // Far more than can have stacks at once, so nearly all of them are stale by then.
  constexpr size_t kMostCreations = 1 << 17;
  if (static_cast<int>(call.result) != 0) return;
  if (creations_.size() == kMostCreations) creations_.clear();
  const uint64_t descriptor = word_size == 4 ? static_cast<uint32_t>(call.out) : call.out;
  creations_[descriptor] = {call.stack, call.returned_ns, call.thread};
}

void ThreadLedger::AddSites(const std::vector<ThreadStack>& unjoined, StackBook& stacks,
                            Process& process, std::vector<Block>& blocks) const {
  // In a running process, a young thread is likely to be joined in a moment.
  constexpr uint64_t kTimeToJoinNs = 1'000'000'000;
  std::map<StackRef, SiteId> sites;
  for (const ThreadStack& stack : unjoined) {
    const auto known = creations_.find(stack.descriptor);
    const Creation creation = known == creations_.end() ? Creation() : known->second;
    if (!process.ended && MonotonicNanos() < creation.time_ns + kTimeToJoinNs) continue;
    const auto [entry, is_new] =
        sites.try_emplace(stacks.Get(creation.stack), static_cast<SiteId>(process.sites.size()));
    if (is_new) process.sites.push_back({.heap = kThreadStackHeap, .stack = entry->first});
    Site& site = process.site(entry->second);
    site.live += {1, static_cast<int64_t>(stack.range.size())};
    site.allocs = site.live.blocks;
    site.allocated_bytes = site.live.bytes;
    blocks.push_back({stack.range.start, stack.range.size(),
                      std::max(creation.time_ns, process.counted_since_ns), entry->second,
                      creation.thread});
  }
}

}  // namespace mlbpf
