#include "probes/fault_recorder.h"

#include <sys/types.h>

#include <cstdint>
#include <vector>

#include "base/status.h"
#include "bpf/abi.h"
#include "probes/bpf_support.h"
#include "probes/events.h"
#include "probes/probe_maps.h"
#include "probes/thread_events.h"
#include "skeletons/probes.skel.h"

namespace mlbpf {

void TouchQueue::Drain() {
  if (waiting_.empty()) return;
  constexpr uint32_t kBatch = 2048;
  std::vector<abi::BlockKey> keys(kBatch);
  std::vector<abi::Touch> touches(kBatch);
  const int map = bpf_map__fd(maps_.skeleton().maps.touches);
  uint64_t position = 0;
  for (int error = 0, batch = 0; error == 0; ++batch) {
    uint32_t count = kBatch;
    error = bpf_map_lookup_and_delete_batch(map, batch == 0 ? nullptr : &position, &position,
                                            keys.data(), touches.data(), &count, nullptr);
    for (uint32_t i = 0; i < count && (error == 0 || error == -ENOENT); ++i) {
      const auto list = waiting_.find(ProgramId{keys[i].process});
      if (list == waiting_.end()) continue;
      list->second.push_back({keys[i].address, StackId{touches[i].stack}, touches[i].time_ns,
                              static_cast<int64_t>(touches[i].pages)});
    }
  }
}

FaultRecorder::FaultRecorder(ProbeMaps& maps, TouchQueue& queue, pid_t pid, uint32_t slot)
    : maps_(maps),
      queue_(queue),
      pid_(pid),
      slot_(slot),
      program_(ProgramId{maps.process(slot).id}) {
  queue.Open(program_);
}

absl::Status FaultRecorder::Start() {
  // The link keeps its event.
  const auto attach = [&](Fd event, pid_t) -> absl::StatusOr<Fd> {
    if (!event.valid()) return KernelError("cannot record page faults", errno);
    auto options = OptionsOf<bpf_link_create_opts>();
    options.perf_event.bpf_cookie = static_cast<uint64_t>(program_) << 32 | slot_;
    const int link = bpf_link_create(bpf_program__fd(maps_.skeleton().progs.on_fault), event.get(),
                                     BPF_PERF_EVENT, &options);
    if (link < 0) return KernelError("cannot record page faults", -link);
    return Fd(link);
  };
  perf_event_attr settings = {.type = PERF_TYPE_SOFTWARE, .config = PERF_COUNT_SW_PAGE_FAULTS};
  ASSIGN_OR_RETURN(links_, OpenOnEveryThread(pid_, settings, attach));
  return absl::OkStatus();
}

void FaultRecorder::Limit(uint64_t faults) {
  Shared(maps_.process(slot_).fault_limit) = counts().walked + faults + 1;
}

FaultRecorder::Counts FaultRecorder::counts() const {
  abi::Process& shared = maps_.process(slot_);
  return {Shared(shared.faults), Shared(shared.walked_faults), Shared(shared.missed_faults),
          Shared(shared.traps)};
}

}  // namespace mlbpf
