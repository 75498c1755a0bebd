// The malloc heap. allocators/ lists its functions, and the probes' maps keep its blocks.
#include <cstdint>
#include <memory>
#include <vector>

#include "heaps/code_classifier.h"
#include "heaps/heap.h"
#include "model/block.h"
#include "model/memory_error.h"
#include "model/site.h"
#include "probes/events.h"
#include "probes/options.h"
#include "scan/leak_scan.h"
#include "target/raw_stack.h"

namespace mlbpf {
namespace {

class MallocHeap : public Heap {
 public:
  explicit MallocHeap(const HeapContext& context) : context_(context) {}

  bool Explains(const BadRelease& release) const override {
    if (release.heap != kMallocHeapId) return false;
    if (release.kind == MemoryErrorKind::kMismatchedFree) {
      return context_.code.IsOperatorNew(context_.stacks.Caller(release.known->block.stack));
    }
    if (release.known) return false;
    // A program that shares its probes is judged before it is known whether they covered its files.
    if (context_.engine.options().for_everyone && !context_.process.coverage().every_block)
      return true;
    // An allocator makes some of the blocks for its own use by inlined code.
    return context_.code.IsAllocator(context_.stacks.Caller(release.stack));
  }

  void PrepareScan(const std::vector<StackId>& stacks, ScanRequest& request) const override {
    const CodeClassifier& code = context_.code;
    const ProbeOptions& options = context_.engine.options();
    code.AddAllocatorMemory(request);
    request.every_block_known &= !code.MayMissBlocks();
    request.uses_spare_bytes = code.MayUseSpareBytes();
    request.hides_sites = options.min_size != 0 || options.max_size != UINT64_MAX;
    for (size_t site = 0; site < stacks.size(); ++site) {
      const RawFrame caller = context_.stacks.Caller(stacks[site]);
      if (code.IsAllocator(caller)) request.allocator_sites.push_back(static_cast<SiteId>(site));
      request.held_by.push_back(code.HolderOf(caller));
    }
  }

 private:
  const HeapContext& context_;
};

}  // namespace

HeapKind MallocHeapKind() {
  return {.name = kMallocHeap, .make = [](const HeapContext& context) -> std::unique_ptr<Heap> {
            return std::make_unique<MallocHeap>(context);
          }};
}

}  // namespace mlbpf
