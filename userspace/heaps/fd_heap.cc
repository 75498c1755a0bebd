// The heap of file descriptors.
#include <cstdint>
#include <memory>
#include <optional>

#include "allocators/traced_function.h"
#include "heaps/descriptor_ledger.h"
#include "heaps/heap.h"
#include "heaps/site_aggregator.h"
#include "model/site.h"
#include "model/snapshot.h"
#include "probes/events.h"
#include "probes/heap_spec.h"
#include "proc/process_dir.h"

namespace mlbpf {
namespace {

// Cancelling a thread unwinds through these as an exception does.
HeapSpec FdSpec() {
  return {.name = kFdHeap,
          .functions = Each({"open",
                             "open64",
                             "openat",
                             "openat64",
                             "creat",
                             "creat64",
                             "__open_nocancel",
                             "__open64_nocancel",
                             "open_by_handle_at",
                             "socket",
                             "accept",
                             "accept4",
                             "dup",
                             "eventfd",
                             "epoll_create",
                             "epoll_create1",
                             "timerfd_create",
                             "inotify_init",
                             "inotify_init1",
                             "fanotify_init",
                             "memfd_create",
                             "pidfd_open",
                             "pidfd_getfd"},
                            Reported(SystemCall::kOpen, true)) +
                       Each({"pipe", "pipe2"}, Reported(SystemCall::kOpenPair, true, 1)) +
                       Each({"socketpair"}, Reported(SystemCall::kOpenPair, true, 4)) +
                       Each({"dup2", "dup3"}, Reported(SystemCall::kDuplicateOnto, true)) +
                       Each({"fcntl", "fcntl64"}, Reported(SystemCall::kControl, true)) +
                       Each({"signalfd"}, Reported(SystemCall::kSignalFd, true)) +
                       Each({"close", "__close_nocancel"}, Reported(SystemCall::kClose, true)) +
                       Each({"close_range"}, Reported(SystemCall::kCloseRange, true)),
          .built_in = true};
}

class FdHeap : public Heap {
 public:
  FdHeap(const HeapContext& context, HeapId id) : context_(context), ledger_(id) {
    ledger_.Inherit(ProcessDir(context.process.anchor()));
  }

  void OnCall(const FinishedCall& call) override {
    static const HeapSpec kSpec = FdSpec();
    // A vfork child shares the memory, but has descriptors of its own.
    if (!kSpec.Reports(call.call) || (call.pid != 0 && call.pid != context_.process.pid())) return;
    if (const std::optional<BadRelease> release = ledger_.Apply(call)) context_.report(*release);
  }

  void ReportDueErrors(uint64_t now_ns) override {
    for (const BadRelease& release : ledger_.TakeAllDue(now_ns)) context_.report(release);
  }

  void Refresh(const ProcessDir& thread, Process& process) override {
    process.descriptor_targets = ledger_.Reconcile(thread);
  }

  void AddRecords(SiteAggregator& sites) const override {
    sites.AddRecords(ledger_.Sites(), ledger_.Blocks());
  }

 private:
  const HeapContext& context_;
  DescriptorLedger ledger_;
};

std::unique_ptr<Heap> MakeFdHeap(const HeapContext& context) {
  const std::optional<HeapId> id = context.engine.planner().FindHeap(kFdHeap);
  return id ? std::make_unique<FdHeap>(context, *id) : nullptr;
}

}  // namespace

HeapKind FdHeapKind() {
  return {.name = kFdHeap, .is_optional = true, .spec = FdSpec, .make = MakeFdHeap};
}

}  // namespace mlbpf
