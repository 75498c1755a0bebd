// The heap of fresh pages, under `run` and `attach`. A budget records them by
// collector/fault_watches.h.

#include <algorithm>
#include <cstdint>
#include <iterator>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "base/status.h"
#include "base/units.h"
#include "heaps/heap.h"
#include "heaps/page_ledger.h"
#include "model/block.h"
#include "model/site.h"
#include "model/snapshot.h"
#include "probes/fault_recorder.h"
#include "probes/options.h"
#include "proc/process_dir.h"
#include "scan/thread_stacks.h"

namespace mlbpf {
namespace {

class PageHeap : public Heap {
 public:
  explicit PageHeap(const HeapContext& context)
      : context_(context),
        recorder_(context.engine.maps(), context.engine.touches(), context.process.pid(),
                  context.process.slot()),
        status_(recorder_.Start()) {}

  void OnTick() override {
    std::ranges::copy(recorder_.Take(), std::back_inserter(touches_));
    if (touches_.size() > 2 * kMostPages) Prune(ProcessDir(context_.process.anchor()));
  }

  void Refresh(const ProcessDir& thread, Process& process) override {
    context_.engine.touches().Drain();
    std::ranges::copy(recorder_.Take(), std::back_inserter(touches_));
    Prune(thread);
    if (!status_.ok() && !absl::IsNotFound(status_)) {
      process.coverage_reason = std::string(status_.message());
    } else if (const uint64_t missed = recorder_.counts().missed; missed != 0) {
      process.coverage_reason =
          FormatCount(static_cast<int64_t>(missed), "page fault") + " came too fast to be recorded";
    }
  }

  void AddSites(const std::vector<ThreadStack>&, Process& process, std::vector<Block>&) override {
    std::ranges::move(PageSites(context_.engine, context_.stacks, touches_, SIZE_MAX),
                      std::back_inserter(process.sites));
  }

 private:
  // Those of 4 GiB take 32 MiB.
  static constexpr size_t kMostPages = 1 << 20;

  void Prune(const ProcessDir& thread) {
    touches_ = PruneTouches(thread, std::move(touches_), kMostPages);
  }

  const HeapContext& context_;
  FaultRecorder recorder_;
  const absl::Status status_;
  std::vector<PageTouch> touches_;
};

}  // namespace

HeapKind PageHeapKind() {
  return {.name = kPagesHeap,
          .is_optional = true,
          .make = [](const HeapContext& context) -> std::unique_ptr<Heap> {
            if (context.engine.options().faults != Faults::kAll) return nullptr;
            return std::make_unique<PageHeap>(context);
          },
          .enable = [](ProbeOptions& options) { options.faults = Faults::kAll; }};
}

}  // namespace mlbpf
