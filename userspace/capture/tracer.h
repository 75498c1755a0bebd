// The parts of a capture that all its processes share. Only one thread may call into it.
#pragma once

#include <memory>

#include "capture/event_queue.h"
#include "capture/executable_guard.h"
#include "capture/file_catalog.h"
#include "capture/lanes.h"
#include "capture/link_table.h"
#include "capture/options.h"
#include "capture/probe_maps.h"
#include "capture/probe_plan.h"
#include "capture/record_store.h"
#include "capture/shortages.h"

namespace mlbpf {

class Tracer {
 public:
  // Call it while this process has one thread.
  static absl::StatusOr<std::unique_ptr<Tracer>> Create(CaptureOptions options, ElfReader& reader);

  const CaptureOptions& options() const { return options_; }
  ProbePlanner& planner() { return planner_; }
  Lanes& lanes() { return lanes_; }
  FileCatalog& files() { return files_; }
  ExecutableGuard& executables() { return executables_; }
  Shortages& shortages() { return shortages_; }
  ProbeMaps& maps() { return *maps_; }
  RecordStore& records() { return *records_; }
  EventQueue& events() { return *events_; }
  bool IsWornOut() const { return events_->bytes_read() > options_.ring_lifetime; }
  LinkCloser& closer() { return closer_; }
  LinkTable& links() { return *links_; }

  ProgramId NewProgramId() { return ProgramId{++last_program_}; }

 private:
  Tracer(CaptureOptions options, ElfReader& reader);

  CaptureOptions options_;
  ProbePlanner planner_;
  Lanes lanes_{planner_, options_.holds_execs};
  FileCatalog files_;
  ExecutableGuard executables_;
  Shortages shortages_;
  std::unique_ptr<ProbeMaps> maps_;
  LinkCloser closer_;  // It gives groups back to the maps, so it must go before them.
  std::unique_ptr<LinkTable> links_;
  std::unique_ptr<RecordStore> records_;
  std::unique_ptr<EventQueue> events_;
  uint32_t last_program_ = 0;
};

}  // namespace mlbpf
