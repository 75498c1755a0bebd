#include "capture/tracer.h"

#include "capture/self_test.h"
#include "skeletons/probes.skel.h"

namespace mlbpf {

Tracer::Tracer(CaptureOptions options, ElfReader& reader)
    : options_(std::move(options)), planner_(options_), files_(reader, planner_.Query()) {}

absl::StatusOr<std::unique_ptr<Tracer>> Tracer::Create(CaptureOptions options, ElfReader& reader) {
  std::unique_ptr<Tracer> tracer(new Tracer(std::move(options), reader));
  RETURN_IF_ERROR(ChooseProbeMethods(tracer->options_, tracer->closer_));
  ASSIGN_OR_RETURN(tracer->maps_, ProbeMaps::Load(tracer->options_));
  ASSIGN_OR_RETURN(tracer->records_,
                   RecordStore::Create(*tracer->maps_, tracer->options_.max_blocks));
  tracer->links_ = std::make_unique<LinkTable>(*tracer->maps_, tracer->closer_);
  ASSIGN_OR_RETURN(tracer->events_,
                   EventQueue::Create(bpf_map__fd(tracer->maps_->skeleton().maps.events),
                                      *tracer->links_, tracer->options_.sizes.queued_bytes));
  return tracer;
}

}  // namespace mlbpf
