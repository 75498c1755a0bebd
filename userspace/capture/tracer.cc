#include "capture/tracer.h"

#include "capture/self_test.h"
#include "skeletons/probes.skel.h"

namespace mlbpf {

Tracer::Tracer(CaptureOptions options, ElfReader& reader)
    : options_(std::move(options)), planner_(options_), files_(reader, planner_.Query()) {}

absl::StatusOr<std::unique_ptr<Tracer>> Tracer::Create(CaptureOptions options, ElfReader& reader) {
  std::unique_ptr<Tracer> tracer(new Tracer(std::move(options), reader));
  RETURN_IF_ERROR(tracer->ChooseMethods());
  ASSIGN_OR_RETURN(tracer->maps_, ProbeMaps::Load(tracer->options_));
  ASSIGN_OR_RETURN(tracer->records_,
                   RecordStore::Create(*tracer->maps_, tracer->options_.max_blocks));
  ASSIGN_OR_RETURN(tracer->events_,
                   EventQueue::Create(bpf_map__fd(tracer->maps_->skeleton().maps.events)));
  return tracer;
}

absl::Status Tracer::ChooseMethods() {
  LinkMethod method = options_.link_method.value_or(LinkMethod::kMulti);
  absl::StatusOr<UprobeAbilities> abilities = TryUprobes(method, closer_);
  if (!options_.link_method && !(abilities.ok() && abilities->sees_all_threads)) {
    method = LinkMethod::kPerf;
    abilities = TryUprobes(method, closer_);
  }
  RETURN_IF_ERROR(abilities.status());
  if (!abilities->sees_all_threads) {
    return WithHint(absl::FailedPreconditionError("uprobes miss calls on this kernel"),
                    "See what this kernel lacks with: mlbpf doctor");
  }
  options_.link_method = method;
  options_.return_trampolines =
      options_.return_trampolines.value_or(true) && abilities->trampolines_are_safe;
  return absl::OkStatus();
}

}  // namespace mlbpf
