// The parts of a trace that all its processes share. Only one thread may call into it.
#pragma once

#include <memory>

#include "probes/event_queue.h"
#include "probes/executable_guard.h"
#include "probes/fault_recorder.h"
#include "probes/link_table.h"
#include "probes/mips_probe_slots.h"
#include "probes/options.h"
#include "probes/probe_maps.h"
#include "probes/probe_plan.h"
#include "probes/record_store.h"
#include "probes/shortages.h"
#include "target/file_catalog.h"

namespace mlbpf {

class ProbeEngine {
 public:
  // Call it while this process has one thread.
  static absl::StatusOr<std::unique_ptr<ProbeEngine>> Create(ProbeOptions options,
                                                             ElfReader& reader);

  const ProbeOptions& options() const { return options_; }
  ProbePlanner& planner() { return planner_; }
  MipsProbeSlots& mips_slots() { return mips_slots_; }
  FileCatalog& files() { return files_; }
  ExecutableGuard& executables() { return executables_; }
  Shortages& shortages() { return shortages_; }
  ProbeMaps& maps() { return *maps_; }
  RecordStore& records() { return *records_; }
  EventQueue& events() { return *events_; }
  TouchQueue& touches() { return *touches_; }
  bool IsRingExhausted() const { return events_->bytes_read() > options_.ring_lifetime; }
  LinkCloser& closer() { return closer_; }
  LinkTable& links() { return *links_; }

  ProgramId NewProgramId() { return ProgramId{++last_program_}; }

 private:
  ProbeEngine(ProbeOptions options, ElfReader& reader);

  ProbeOptions options_;
  ProbePlanner planner_;
  MipsProbeSlots mips_slots_{planner_, options_.holds_execs};
  FileCatalog files_;
  ExecutableGuard executables_;
  Shortages shortages_;
  std::unique_ptr<ProbeMaps> maps_;
  LinkCloser closer_;  // It gives groups back to the maps, so it must go before them.
  std::unique_ptr<LinkTable> links_;
  std::unique_ptr<RecordStore> records_;
  std::unique_ptr<EventQueue> events_;
  std::unique_ptr<TouchQueue> touches_;
  uint32_t last_program_ = 0;
};

}  // namespace mlbpf
