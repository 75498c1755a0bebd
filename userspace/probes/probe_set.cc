#include "probes/probe_set.h"

#include <unistd.h>

#include <algorithm>

namespace mlbpf {

ProbeSet::~ProbeSet() {
  for (const Group& group : groups_) engine_.links().Release(group.index);
}

absl::Status ProbeSet::Add(const ObjectFile& file, const MipsProbeSlot& mips_slot, uint32_t epoch) {
  ProbeMaps& maps = engine_.maps();
  const auto plan_of = [](const Group& group) { return group.mips_slot.plan; };
  if (const auto kept = std::ranges::find(groups_, mips_slot.plan, plan_of);
      kept != groups_.end()) {
    Shared(maps.group(kept->index).armed) = false;
    Shared(maps.group(kept->index).epoch) = epoch;
    return absl::OkStatus();
  }
  for (const PlanPart part : parts_) RETURN_IF_ERROR(Link(file, mips_slot, part, epoch));
  return absl::OkStatus();
}

absl::Status ProbeSet::Link(const ObjectFile& file, const MipsProbeSlot& mips_slot, PlanPart part,
                            uint32_t epoch) {
  ProbeMaps& maps = engine_.maps();
  const std::optional<uint32_t> index = maps.free_groups().Take();
  if (!index) return absl::ResourceExhaustedError("too many files are being probed");
  maps.group(*index) = {slot_, epoch, rank_, /*armed=*/false};
  absl::StatusOr<ProbeMaps::Links> links =
      maps.Link(file, mips_slot, part, *index, anchor_, method_);
  if (links.ok()) {
    engine_.links().Put(*index, std::move(links->fds), std::move(links->held));
    groups_.push_back({&file, mips_slot, *index, part});
  } else {
    engine_.links().Put(*index, {});
    engine_.links().Release(*index);
  }
  return links.status();
}

absl::Status ProbeSet::AddAllOf(const ProbeSet& other, uint32_t epoch) {
  for (const Group& group : other.groups_) {
    if (engine_.maps().group(group.index).epoch != epoch) continue;
    RETURN_IF_ERROR(Add(*group.file, group.mips_slot, epoch));
  }
  return absl::OkStatus();
}

void ProbeSet::Arm() {
  for (const Group& group : groups_) Shared(engine_.maps().group(group.index).armed) = true;
}

void ProbeSet::KeepOnlySystemFiles() {
  KeepOnly([](const Group& group) {
    return group.file->Symbol(kLoaderHook) || group.file->Symbol(kLibcStart);
  });
}

void ProbeSet::KeepOnlyEpoch(uint32_t epoch) {
  KeepOnly([&](const Group& group) { return engine_.maps().group(group.index).epoch == epoch; });
}

bool ProbeSet::Remove(const ObjectFile* file) {
  const size_t before = groups_.size();
  KeepOnly([&](const Group& group) { return file != nullptr && group.file != file; });
  return groups_.size() != before;
}

// Whenever a probe comes off, the kernel removes its breakpoint from all processes that no other
// link wants it in. So the same probes are put on mlbpf itself, and taken off again.
absl::Status ProbeSet::ClearInherited() {
  for (const Group& group : groups_) {
    ASSIGN_OR_RETURN(
        ProbeMaps::Links links,
        engine_.maps().Link(*group.file, group.mips_slot, group.part, ProbeMaps::kNoGroup, getpid(),
                            *engine_.options().link_method));
    engine_.closer().Close(std::move(links.fds), std::move(links.held));
  }
  return absl::OkStatus();
}

void ProbeSet::AddFilesTo(std::set<ModuleId>& files) const {
  for (const Group& group : groups_) files.insert(group.file->id());
}

void ProbeSet::KeepOnlyReleases() {
  KeepOnly([](const Group& group) { return group.part != PlanPart::kOthers; });
}

void ProbeSet::KeepOnly(const std::function<bool(const Group&)>& wanted) {
  for (const Group& group : std::exchange(groups_, {})) {
    if (wanted(group)) {
      groups_.push_back(group);
    } else {
      engine_.links().Release(group.index);
    }
  }
}

}  // namespace mlbpf
