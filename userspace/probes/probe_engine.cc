#include "probes/probe_engine.h"

#include "probes/fault_recorder.h"
#include "probes/self_test.h"
#include "skeletons/probes.skel.h"

namespace mlbpf {

ProbeEngine::ProbeEngine(ProbeOptions options, ElfReader& reader)
    : options_(std::move(options)), planner_(options_), files_(reader, planner_.Query()) {}

absl::StatusOr<std::unique_ptr<ProbeEngine>> ProbeEngine::Create(ProbeOptions options,
                                                                 ElfReader& reader) {
  std::unique_ptr<ProbeEngine> engine(new ProbeEngine(std::move(options), reader));
  RETURN_IF_ERROR(ChooseProbeMethods(engine->options_, engine->closer_));
  ASSIGN_OR_RETURN(engine->maps_, ProbeMaps::Load(engine->options_));
  ASSIGN_OR_RETURN(engine->records_,
                   RecordStore::Create(*engine->maps_, engine->options_.max_blocks));
  engine->touches_ = std::make_unique<TouchQueue>(*engine->maps_);
  engine->links_ = std::make_unique<LinkTable>(*engine->maps_, engine->closer_);
  ASSIGN_OR_RETURN(engine->events_,
                   EventQueue::Create(bpf_map__fd(engine->maps_->skeleton().maps.events),
                                      *engine->links_, engine->options_.sizes.queued_bytes));
  return engine;
}

}  // namespace mlbpf
