#include "probes/overflow_watchpoints.h"

#include <algorithm>

#include "skeletons/probes.skel.h"

namespace mlbpf {

OverflowWatchpoints::~OverflowWatchpoints() {
  for (const Watchpoint& watchpoint : watchpoints_) Unlist(watchpoint);
}

void OverflowWatchpoints::Unlist(const Watchpoint& watchpoint) {
  const abi::EndKey key = {task_group_, watchpoint.address()};
  bpf_map_delete_elem(bpf_map__fd(maps_.skeleton().maps.watched_ends), &key);
}

absl::Status OverflowWatchpoints::Answer(const WatchRequest& request, bool wanted) {
  absl::Status status = wanted ? Watch(request) : absl::OkStatus();
  const uint8_t verdict = wanted && status.ok();
  bpf_map_update_elem(bpf_map__fd(maps_.skeleton().maps.judged_stacks), &request.stack, &verdict,
                      BPF_ANY);
  return status;
}

absl::Status OverflowWatchpoints::Watch(const WatchRequest& request) {
  // Its pid may be another's by now, and an exec would have left the new program's blocks.
  if (process_.HasExited() || process_.ProgramIsOver()) return absl::OkStatus();
  task_group_ = request.task_group;
  bool placed = std::ranges::count(watchpoints_, request.end, &Watchpoint::address) > 0;
  if (!placed && watchpoints_.size() < registers_) {
    absl::StatusOr<Watchpoint> added = Watchpoint::Set(
        process_.pid(), request.end, 1, bpf_program__fd(maps_.skeleton().progs.on_overrun));
    placed = added.ok();
    if (placed) {
      watchpoints_.push_back(*std::move(added));
    } else if (watchpoints_.empty()) {
      return added.status();
    } else {
      registers_ = watchpoints_.size();
    }
  }
  if (!placed) {
    Unlist(watchpoints_.front());
    watchpoints_.push_back(std::move(watchpoints_.front()));
    watchpoints_.pop_front();
    RETURN_IF_ERROR(watchpoints_.back().Move(request.end));
  }
  const abi::EndKey key = {task_group_, request.end};
  const abi::WatchedEnd end = {request.block, process_.slot()};
  const int error =
      bpf_map_update_elem(bpf_map__fd(maps_.skeleton().maps.watched_ends), &key, &end, BPF_ANY);
  return error == 0 ? absl::OkStatus() : ErrnoError("cannot list a watchpoint", -error);
}

int64_t CountUnwatchedBlocks(ProbeMaps& maps) {
  return static_cast<int64_t>(Shared(maps.skeleton().bss->unwatched_blocks));
}

}  // namespace mlbpf
