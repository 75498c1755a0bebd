// The heap of mappings.
#include <algorithm>
#include <iterator>
#include <memory>
#include <optional>
#include <vector>

#include "allocators/traced_function.h"
#include "heaps/heap.h"
#include "heaps/mapping_ledger.h"
#include "heaps/site_aggregator.h"
#include "model/site.h"
#include "probes/events.h"
#include "probes/heap_spec.h"
#include "scan/leak_scan.h"

namespace mlbpf {
namespace {

HeapSpec MmapSpec() {
  return {.name = kMmapHeap,
          .functions = Each({"mmap", "mmap64"}, Reported(SystemCall::kMap, false)) +
                       Each({"munmap"}, Reported(SystemCall::kUnmap, false)) +
                       Each({"mremap"}, Reported(SystemCall::kRemap, false)) +
                       Each({"sbrk"}, Reported(SystemCall::kMoveBreak, false)),
          .built_in = true};
}

class MmapHeap : public Heap {
 public:
  MmapHeap(const HeapContext& context, HeapId id, bool is_reported)
      : context_(context), id_(id), is_reported_(is_reported) {}

  void OnCall(const FinishedCall& call) override {
    static const HeapSpec kSpec = MmapSpec();
    if (!kSpec.Reports(call.call)) return;
    if (!ledger_) ledger_.emplace(id_, context_.process.word_size());
    ledger_->Apply(call, context_.code.OwnerOfMapping(call, context_.stacks.Caller(call.stack)));
  }

  void AddRecords(SiteAggregator& sites) const override {
    if (ledger_ && is_reported_) sites.AddRecords(ledger_->Sites(), ledger_->Blocks());
  }

  // Freed blocks keep stale pointers, so a scan must know which memory is the allocator's.
  void PrepareScan(const std::vector<StackId>&, ScanRequest& request) const override {
    if (ledger_)
      std::ranges::copy(ledger_->AllocatorMemory(), std::back_inserter(request.allocator_memory));
  }

 private:
  const HeapContext& context_;
  const HeapId id_;
  const bool is_reported_;
  std::optional<MappingLedger>
      ledger_;  // It is made at the first call, when the word size is known.
};

std::unique_ptr<Heap> MakeMmapHeap(const HeapContext& context) {
  const std::optional<HeapId> id = context.engine.planner().FindHeap(kMmapHeap);
  if (!id) return nullptr;
  const std::vector<HeapSpec>& specs = context.engine.options().heaps;
  return std::make_unique<MmapHeap>(
      context, *id, std::ranges::find(specs, kMmapHeap, &HeapSpec::name)->is_reported);
}

}  // namespace

HeapKind MmapHeapKind() {
  return {.name = kMmapHeap, .is_optional = true, .spec = MmapSpec, .make = MakeMmapHeap};
}

}  // namespace mlbpf
