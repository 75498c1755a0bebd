// The heap whose blocks are the stacks of threads that have ended and were never joined.
#include <algorithm>
#include <cstdint>
#include <map>
#include <memory>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "allocators/traced_function.h"
#include "base/clock.h"
#include "bpf/abi.h"
#include "heaps/heap.h"
#include "model/block.h"
#include "model/site.h"
#include "model/snapshot.h"
#include "model/stack.h"
#include "probes/events.h"
#include "probes/heap_spec.h"
#include "scan/leak_scan.h"
#include "scan/thread_stacks.h"
#include "target/libc_symbols.h"

namespace mlbpf {
namespace {

// It only tells who made each thread.
HeapSpec ThreadSpec() {
  return {.name = kThreadStackHeap,
          .functions = {{.name = "pthread_create",
                         .role = abi::kReport,
                         .out = 1,
                         .call = SystemCall::kCreateThread}},
          .built_in = true,
          .required_symbol = kThreadStateField};
}

class ThreadHeap : public Heap {
 public:
  explicit ThreadHeap(const HeapContext& context) : context_(context) {}

  void OnCall(const FinishedCall& call) override {
    // Far more than can have stacks at once, so nearly all of them are stale by then.
    constexpr size_t kMostCreations = 1 << 17;
    if (call.call != SystemCall::kCreateThread || static_cast<int>(call.result) != 0) return;
    if (creations_.size() == kMostCreations) creations_.clear();
    const uint64_t descriptor =
        context_.process.word_size() == 4 ? static_cast<uint32_t>(call.out) : call.out;
    creations_[descriptor] = {call.stack, call.returned_ns, call.thread};
  }

  void PrepareScan(const std::vector<StackId>&, ScanRequest& request) const override {
    request.thread_state_offset = ThreadStateOffset(context_.process.code().code());
  }

  void AddSites(const std::vector<ThreadStack>& unjoined, Process& process,
                std::vector<Block>& blocks) override {
    // In a running process, a young thread is likely to be joined in a moment.
    constexpr uint64_t kTimeToJoinNs = 1'000'000'000;
    std::map<StackRef, SiteId> sites;
    for (const ThreadStack& stack : unjoined) {
      const auto known = creations_.find(stack.descriptor);
      const Creation creation = known == creations_.end() ? Creation() : known->second;
      if (!process.ended && MonotonicNanos() < creation.time_ns + kTimeToJoinNs) continue;
      const auto [entry, is_new] = sites.try_emplace(context_.stacks.Get(creation.stack),
                                                     static_cast<SiteId>(process.sites.size()));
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

 private:
  struct Creation {
    StackId stack{};
    uint64_t time_ns = 0;
    uint32_t thread = 0;
  };

  const HeapContext& context_;
  absl::flat_hash_map<uint64_t, Creation> creations_;  // By descriptor, which glibc uses again.
};

}  // namespace

HeapKind ThreadHeapKind() {
  return {.name = kThreadStackHeap,
          .spec = ThreadSpec,
          .make = [](const HeapContext& context) -> std::unique_ptr<Heap> {
            return std::make_unique<ThreadHeap>(context);
          }};
}

}  // namespace mlbpf
