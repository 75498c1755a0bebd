// Owns the probes and the parts that turn their events into snapshots. A Driver says which
// processes are traced.
//
//   ASSIGN_OR_RETURN(const auto collector, Collector::Create(options, reader, symbolizer));
//   ASSIGN_OR_RETURN(const auto attacher, Attacher::Start(*collector, {.pids = {pid}}));
//   collector->events().Dispatch();
//   Snapshot now = collector->Finish();
//
// Only one thread uses it.
#pragma once

#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "absl/time/time.h"
#include "analysis/suppressions.h"
#include "base/status.h"
#include "collector/context.h"
#include "collector/event_dispatcher.h"
#include "collector/file_releaser.h"
#include "collector/options.h"
#include "collector/process_describer.h"
#include "collector/process_table.h"
#include "collector/snapshot_builder.h"
#include "collector/snapshot_maker.h"
#include "model/snapshot.h"
#include "model/symbolizer.h"
#include "probes/probe_engine.h"
#include "probes/shared_probes.h"
#include "symbolizer/elf/elf_reader.h"

namespace mlbpf {

class Collector final : public SnapshotMaker {
 public:
  // Call it while this process has one thread.
  static absl::StatusOr<std::unique_ptr<Collector>> Create(CollectorOptions options,
                                                           std::shared_ptr<ElfReader> reader,
                                                           std::shared_ptr<Symbolizer> symbolizer);
  ~Collector();

  CollectorContext& context() { return context_; }
  ProcessTable& processes() { return processes_; }
  EventDispatcher& events() { return events_; }

  // From now on snapshots hold what `describer` lists, and not what the table does.
  void SetDescriber(ProcessDescriber& describer) { describer_ = &describer; }
  // The files that carry these stay open.
  void UseSharedProbes(SharedProbes* probes) { shared_probes_ = probes; }
  // From now on a process whose files are slow to read waits for its probes, and nothing else does.
  void ReadFilesInBackground();
  // Closes the files that no process has used for that long.
  void ReleaseFiles(absl::Duration unused_for);

  int event_fd() const override { return events_.fd(); }
  void DispatchEvents() override { events_.Dispatch(); }
  bool HasChanges() const override { return events_.HasChanges(); }
  void Tick() override;
  bool CoversWholeMachine() const override { return processes_.covers_whole_machine(); }
  void SetSuppressions(Suppressions rules) override { options_.suppressions = std::move(rules); }
  void RecallTrends(Snapshot earlier) override { snapshots_.Recall(std::move(earlier)); }
  bool TakeNewLoss() override { return std::exchange(context_.has_new_loss, false); }
  Snapshot TakeSnapshot(bool with_blocks, absl::Duration interval) override;
  Snapshot Finish() override;
  // Says why the check that was asked for has failed, with a hint. It is valid after Finish.
  absl::Status failure() const { return failure_.ok() ? processes_.failure() : failure_; }

 private:
  Collector(CollectorOptions options, std::shared_ptr<ElfReader> reader,
            std::shared_ptr<Symbolizer> symbolizer, std::unique_ptr<ProbeEngine> engine,
            double slowness);

  void SetSnapshotTimeout(absl::Duration timeout);
  Snapshot Assemble(std::vector<Process> processes);
  void LogShortages();

  CollectorOptions options_;
  const std::shared_ptr<ElfReader> reader_;
  const std::shared_ptr<Symbolizer> symbolizer_;
  const std::unique_ptr<ProbeEngine> engine_;
  const double slowness_;  // All work takes this many times as long here as on a server.
  CollectorContext context_;
  FileReleaser releaser_{*engine_, context_.stacks, context_.background_symbolizer};
  ProcessTable processes_{context_};
  EventDispatcher events_{context_, processes_};
  SnapshotBuilder snapshots_{context_};
  ProcessDescriber* describer_ = &processes_;
  SharedProbes* shared_probes_ = nullptr;
  std::vector<std::string> shortages_;  // These have been logged.
  absl::Status failure_;                // This is of no one process.
};

}  // namespace mlbpf
