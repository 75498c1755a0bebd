// The flags that run, attach and --all-pids share.
#pragma once

#include "app/command.h"
#include "app/runner.h"
#include "base/status.h"
#include "collector/options.h"
#include "outputs/listen_flags.h"
#include "outputs/output_flags.h"
#include "probes/options.h"
#include "symbolizer/names/symbolizer.h"

namespace mlbpf {

struct TraceFlags {
  CollectorOptions collector;
  SymbolizerOptions symbols;
  Schedule schedule;
  OutputFlags outputs;
  ListenOptions listen;
  bool no_scan = false;
  bool generate_suppressions = false;
  bool exact = false;
};

void AddTraceFlags(Flags& flags, TraceFlags* probes);
// Not for the service, whose targets must never wait for it.
void AddWatchSiteFlag(Flags& flags, ProbeOptions* probes);

// Refuses flags that do not go together.
absl::StatusOr<CollectorOptions> CollectorOptionsOf(const TraceFlags& flags);

// Gives the runner a collector with a confined reader of the files that it meets.
absl::Status StartCollector(Runner& runner, CollectorOptions options,
                            const SymbolizerOptions& symbols);

}  // namespace mlbpf
