#include "capture/probe_set.h"

#include <algorithm>

namespace mlbpf {

ProbeSet::~ProbeSet() {
  for (Group& group : groups_) Close(group);
}

absl::Status ProbeSet::Add(const ObjectFile& file, const ProbePlan& plan, uint32_t epoch) {
  ProbeMaps& maps = tracer_.maps();
  if (const auto kept = std::ranges::find(groups_, &plan, &Group::plan); kept != groups_.end()) {
    Shared(maps.group(kept->index).armed) = false;
    Shared(maps.group(kept->index).epoch) = epoch;
    return absl::OkStatus();
  }
  const std::optional<uint32_t> index = maps.free_groups().Take();
  if (!index) return absl::ResourceExhaustedError("too many files are being probed");
  maps.group(*index) = {slot_, epoch, rank_, /*armed=*/false};
  Group group = {&file, &plan, *index};
  absl::StatusOr<std::vector<Fd>> links = maps.Link(file, plan, *index, anchor_, method_);
  if (!links.ok()) {
    Close(group);
    return links.status();
  }
  group.links = *std::move(links);
  groups_.push_back(std::move(group));
  return absl::OkStatus();
}

absl::Status ProbeSet::AddAllOf(const ProbeSet& other, uint32_t epoch) {
  for (const Group& group : other.groups_) {
    if (tracer_.maps().group(group.index).epoch != epoch) continue;
    RETURN_IF_ERROR(Add(*group.file, *group.plan, epoch));
  }
  return absl::OkStatus();
}

void ProbeSet::Arm() {
  for (const Group& group : groups_) Shared(tracer_.maps().group(group.index).armed) = true;
}

void ProbeSet::KeepOnlySystemFiles() {
  for (Group& group : std::exchange(groups_, {})) {
    if (group.file->Symbol(kLoaderHook) || group.file->Symbol(kLibcStart)) {
      groups_.push_back(std::move(group));
    } else {
      Close(group);
    }
  }
}

// The index is reused only when no link can carry it any more.
void ProbeSet::Close(Group& group) {
  Shared(tracer_.maps().group(group.index).slot) = abi::kNoSlot;
  IndexPool& pool = tracer_.maps().free_groups();
  tracer_.closer().Close(std::move(group.links),
                         [&pool, index = group.index] { pool.Give(index); });
}

}  // namespace mlbpf
