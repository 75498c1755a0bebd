#include "capture/lifecycle.h"

#include <unistd.h>

#include "base/clock.h"
#include "skeletons/lifecycle.skel.h"
#include "skeletons/probes.skel.h"

namespace mlbpf {

Lifecycle::Lifecycle() : skeleton_(lifecycle_bpf__open(), lifecycle_bpf__destroy) {}

Lifecycle::~Lifecycle() = default;

absl::StatusOr<std::unique_ptr<Lifecycle>> Lifecycle::Start(ProbeMaps& maps, Scope scope) {
  std::unique_ptr<Lifecycle> lifecycle(new Lifecycle);
  lifecycle_bpf* skeleton = lifecycle->skeleton_.get();
  if (skeleton == nullptr) return KernelError("cannot open the lifecycle programs", errno);
  ASSIGN_OR_RETURN(const PidNamespace pid_namespace, OwnPidNamespace());
  skeleton->rodata->pid_namespace_inode = pid_namespace.inode;
  skeleton->rodata->whole_families = scope != Scope::kMachine;
  skeleton->rodata->whole_machine = scope != Scope::kFamilies;
  skeleton->rodata->tracer_pid = scope == Scope::kEveryone ? getpid() : 0;
  bpf_map__reuse_fd(skeleton->maps.followed, bpf_map__fd(maps.skeleton().maps.followed));
  bpf_map__reuse_fd(skeleton->maps.processes, bpf_map__fd(maps.skeleton().maps.processes));
  bpf_map__reuse_fd(skeleton->maps.events, bpf_map__fd(maps.skeleton().maps.events));
  int error = lifecycle_bpf__load(skeleton);
  if (error == 0) error = lifecycle_bpf__attach(skeleton);
  if (error != 0) return KernelError("cannot follow forks and execs", -error);
  return lifecycle;
}

void Lifecycle::AnnounceAll(bool announce) { Shared(skeleton_->bss->announce_all) = announce; }

void Lifecycle::AddSpareSlot(uint32_t slot) {
  bpf_map_update_elem(bpf_map__fd(skeleton_->maps.spare_slots), nullptr, &slot, BPF_ANY);
}

int Lifecycle::followed() const { return bpf_map__fd(skeleton_->maps.followed); }

uint64_t Lifecycle::SerialOf(pid_t pid) const {
  abi::Followed entry = {};
  return bpf_map_lookup_elem(followed(), &pid, &entry) == 0 ? entry.serial : 0;
}

absl::StatusOr<uint64_t> Lifecycle::Follow(pid_t pid, uint32_t slot, pid_t anchor,
                                           bool anchor_is_vital) {
  const uint64_t known = SerialOf(pid);
  const abi::Followed entry = {known ? known : MonotonicNanos(), slot,
                               static_cast<uint32_t>(anchor), anchor_is_vital};
  if (const int error =
          bpf_map_update_elem(followed(), &pid, &entry, known ? BPF_EXIST : BPF_ANY)) {
    return ErrnoError("cannot follow it", -error);
  }
  return entry.serial;
}

bool Lifecycle::GiveSlot(pid_t pid, uint32_t slot) {
  abi::Followed entry = {MonotonicNanos(), abi::kNoSlot};
  const bool known = bpf_map_lookup_elem(followed(), &pid, &entry) == 0;
  if (std::exchange(entry.slot, slot) != abi::kNoSlot) return false;
  return bpf_map_update_elem(followed(), &pid, &entry, known ? BPF_EXIST : BPF_NOEXIST) == 0;
}

void Lifecycle::Unfollow(pid_t pid, uint64_t serial) {
  if (SerialOf(pid) == serial) bpf_map_delete_elem(followed(), &pid);
}

}  // namespace mlbpf
