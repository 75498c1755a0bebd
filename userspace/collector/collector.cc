#include "collector/collector.h"

#include <algorithm>
#include <set>

#include "arch/processor.h"
#include "base/clock.h"
#include "heaps/heap.h"
#include "heaps/resource_heap.h"
#include "model/site.h"
#include "probes/bpf_register_reader.h"
#include "probes/shortages.h"
#include "target/raw_stack.h"

namespace mlbpf {
namespace {

// A file that one short program has needed is likely to be needed by the next.
constexpr absl::Duration kFilesLinger = absl::Seconds(30);

// How long a service waits for other threads. On a slow machine each is longer in proportion.
constexpr absl::Duration kShortestSnapshotTimeout = absl::Milliseconds(300);
constexpr absl::Duration kSnapshotTimeout = absl::Milliseconds(1500);
constexpr absl::Duration kWholeSnapshotTimeout = absl::Seconds(10);  // A named or final one.
constexpr absl::Duration kFindingTimeout = absl::Seconds(1);
constexpr absl::Duration kFileTimeout = absl::Milliseconds(500);
constexpr absl::Duration kScanTimeLimit = absl::Minutes(5);
// What loading the BPF programs takes a server at most.
constexpr double kUsualLoadSeconds = 1;

}  // namespace

absl::StatusOr<std::unique_ptr<Collector>> Collector::Create(
    CollectorOptions options, std::shared_ptr<ElfReader> reader,
    std::shared_ptr<Symbolizer> symbolizer) {
  // Only a scan on x86 can tell that a thread was not joined.
  if (options.scan && kOnX86) EnableHeap(kThreadStackHeap, options.probes);
  const double cpu_at_start = ThreadCpuSeconds();
  ASSIGN_OR_RETURN(std::unique_ptr<ProbeEngine> engine,
                   ProbeEngine::Create(options.probes, *reader));
  const double slowness = std::max((ThreadCpuSeconds() - cpu_at_start) / kUsualLoadSeconds, 1.0);
  std::unique_ptr<Collector> collector(new Collector(
      std::move(options), std::move(reader), std::move(symbolizer), std::move(engine), slowness));
  RETURN_IF_ERROR(collector->snapshots_.StartMachineHeaps());
  return collector;
}

Collector::Collector(CollectorOptions options, std::shared_ptr<ElfReader> reader,
                     std::shared_ptr<Symbolizer> symbolizer, std::unique_ptr<ProbeEngine> engine,
                     double slowness)
    : options_(std::move(options)),
      reader_(std::move(reader)),
      symbolizer_(std::move(symbolizer)),
      engine_(std::move(engine)),
      slowness_(slowness),
      context_{options_, *symbolizer_, *engine_, BpfRegisterReader::Create(),
               [this] { events_.Dispatch(); }} {
  if (!options_.is_service) return;
  context_.timeouts = {kSnapshotTimeout * slowness, kFindingTimeout * slowness,
                       kScanTimeLimit * slowness};
}

Collector::~Collector() {
  if (options_.is_service) symbolizer_->Cancel();
}

void Collector::ReadFilesInBackground() {
  engine_->files().ReadInBackground(kFileTimeout * slowness_);
}

void Collector::Tick() {
  events_.Dispatch();
  engine_->touches().Drain();
  processes_.OnTick();
  context_.background_symbolizer.Collect(absl::ZeroDuration());
  const bool is_short = engine_->shortages().Note(CheckSpareDescriptors());
  ReleaseFiles(is_short || !shortages_.empty() ? absl::ZeroDuration() : kFilesLinger);
  LogShortages();
}

void Collector::LogShortages() {
  const std::vector<std::string> before = std::exchange(shortages_, engine_->shortages().Current());
  for (const std::string& cause : shortages_) {
    if (std::ranges::count(before, cause) == 0) {
      options_.on_warning("mlbpf is short of resources, so findings may be missing: " + cause);
    }
  }
  if (shortages_.empty() && !before.empty())
    options_.on_warning("mlbpf has enough resources again");
}

void Collector::ReleaseFiles(absl::Duration unused_for) {
  // No event that is still to be handled may name a file that has been forgotten.
  events_.Dispatch();
  if (events_.is_holding()) return;
  std::set<ModuleId> in_use;
  std::set<ModuleId> known;
  processes_.AddFilesTo(in_use, known);
  if (shared_probes_ != nullptr) {
    shared_probes_->RemoveFromReplacedFiles(in_use);
    shared_probes_->AddFilesTo(in_use);
  }
  releaser_.CloseUnused(in_use, known, unused_for);
  releaser_.ForgetClosed(known);
}

void Collector::SetSnapshotTimeout(absl::Duration timeout) {
  if (options_.is_service) context_.timeouts.snapshot = timeout * slowness_;
}

Snapshot Collector::TakeSnapshot(bool with_blocks, absl::Duration interval) {
  SetSnapshotTimeout(with_blocks
                         ? kWholeSnapshotTimeout
                         : std::clamp(interval * 0.4, kShortestSnapshotTimeout, kSnapshotTimeout));
  Snapshot snapshot = Assemble(describer_->List(with_blocks));
  TakeNewLoss();  // This snapshot shows it.
  ReleaseFiles(absl::ZeroDuration());
  return snapshot;
}

Snapshot Collector::Finish() {
  SetSnapshotTimeout(kWholeSnapshotTimeout);
  std::vector<Process> listed = describer_->ListFinal(options_.keep_blocks);
  if (!listed.empty()) failure_.Update(CheckResourcesWereFound(*engine_));
  if (processes_.failure().ok()) failure_.Update(context_.watched_site.Check());
  processes_.Clear();
  return Assemble(std::move(listed));
}

Snapshot Collector::Assemble(std::vector<Process> processes) {
  Snapshot snapshot = {.processes = std::move(processes),
                       .of_whole_machine = processes_.covers_whole_machine(),
                       .failure = std::string(failure_.message())};
  snapshots_.Complete(snapshot);
  return snapshot;
}

}  // namespace mlbpf
