#include "probes/process_events.h"

#include <unistd.h>

#include <thread>

#include "base/clock.h"
#include "skeletons/lifecycle.skel.h"
#include "skeletons/no_btf_lifecycle.skel.h"
#include "skeletons/probes.skel.h"

namespace mlbpf {

namespace {

template <typename T>
absl::Status LoadBeside(ProbeMaps& maps, T& skeleton) {
  const auto& shared = maps.skeleton().maps;
  bpf_map__reuse_fd(skeleton.maps.followed, bpf_map__fd(shared.followed));
  bpf_map__reuse_fd(skeleton.maps.processes, bpf_map__fd(shared.processes));
  bpf_map__reuse_fd(skeleton.maps.events, bpf_map__fd(shared.events));
  const int error = T::load(&skeleton);
  return error == 0 ? absl::OkStatus() : KernelError("cannot follow forks and execs", -error);
}

template <typename T>
absl::Status AttachAll(T& skeleton) {
  const int error = T::attach(&skeleton);
  return error == 0 ? absl::OkStatus() : KernelError("cannot follow forks and execs", -error);
}

}  // namespace

ProcessEvents::ProcessEvents(int followed)
    : followed_(followed),
      skeleton_(nullptr, lifecycle_bpf__destroy),
      no_btf_(nullptr, no_btf_lifecycle_bpf__destroy) {}

ProcessEvents::~ProcessEvents() = default;

absl::StatusOr<std::unique_ptr<ProcessEvents>> ProcessEvents::Start(ProbeMaps& maps, Scope scope) {
  std::unique_ptr<ProcessEvents> process_events(
      new ProcessEvents(bpf_map__fd(maps.skeleton().maps.followed)));
  ASSIGN_OR_RETURN(const PidNamespace pid_namespace, OwnPidNamespace());
  RETURN_IF_ERROR(HasKernelTypes() ? process_events->StartWithTypes(maps, scope, pid_namespace)
                                   : process_events->StartWithoutTypes(maps, scope, pid_namespace));
  return process_events;
}

absl::Status ProcessEvents::StartWithTypes(ProbeMaps& maps, Scope scope,
                                           const PidNamespace& pid_namespace) {
  skeleton_.reset(lifecycle_bpf__open());
  if (!skeleton_) return KernelError("cannot open the lifecycle programs", errno);
  skeleton_->rodata->pid_namespace_inode = pid_namespace.inode;
  skeleton_->rodata->whole_families = scope != Scope::kMachine;
  skeleton_->rodata->whole_machine = scope != Scope::kFamilies;
  skeleton_->rodata->tracer_pid = scope == Scope::kEveryone ? getpid() : 0;
  RETURN_IF_ERROR(LoadBeside(maps, *skeleton_));
  return AttachAll(*skeleton_);
}

absl::Status ProcessEvents::StartWithoutTypes(ProbeMaps& maps, Scope scope,
                                              const PidNamespace& pid_namespace) {
  if (scope == Scope::kEveryone || !pid_namespace.is_first) {
    return WithHint(absl::FailedPreconditionError(
                        scope == Scope::kEveryone
                            ? "--all-pids --exact needs the kernel's BTF"
                            : "following processes within a PID namespace needs the kernel's BTF"),
                    "Build the kernel with CONFIG_DEBUG_INFO_BTF, or use: run");
  }
  no_btf_.reset(no_btf_lifecycle_bpf__open());
  if (!no_btf_) return KernelError("cannot open the lifecycle programs", errno);
  no_btf_->rodata->whole_families = scope != Scope::kMachine;
  RETURN_IF_ERROR(LoadBeside(maps, *no_btf_));
  std::thread([this] {
    auto options = OptionsOf<bpf_test_run_opts>();
    bpf_prog_test_run_opts(bpf_program__fd(no_btf_->progs.find_pid_offset), &options);
  }).join();
  if (no_btf_->bss->pid_offset == 0)
    return absl::NotFoundError("cannot find where the kernel keeps a task's pid");
  return AttachAll(*no_btf_);
}

void ProcessEvents::AnnounceAll(bool announce) {
  Shared(skeleton_ ? skeleton_->bss->announce_all : no_btf_->bss->announce_all) = announce;
}

void ProcessEvents::AddSpareSlot(uint32_t slot) {
  bpf_map_update_elem(bpf_map__fd(skeleton_->maps.spare_slots), nullptr, &slot, BPF_ANY);
}

uint64_t ProcessEvents::SerialOf(pid_t pid) const {
  abi::Followed entry = {};
  return bpf_map_lookup_elem(followed_, &pid, &entry) == 0 ? entry.serial : 0;
}

absl::StatusOr<uint64_t> ProcessEvents::Follow(pid_t pid, uint32_t slot, pid_t anchor,
                                               bool anchor_is_required) {
  const uint64_t known = SerialOf(pid);
  const abi::Followed entry = {known ? known : MonotonicNanos(), slot,
                               static_cast<uint32_t>(anchor), anchor_is_required};
  if (const int error = bpf_map_update_elem(followed_, &pid, &entry, known ? BPF_EXIST : BPF_ANY)) {
    return ErrnoError("cannot follow it", -error);
  }
  return entry.serial;
}

bool ProcessEvents::GiveSlot(pid_t pid, uint32_t slot) {
  abi::Followed entry = {MonotonicNanos(), abi::kNoSlot};
  const bool known = bpf_map_lookup_elem(followed_, &pid, &entry) == 0;
  if (std::exchange(entry.slot, slot) != abi::kNoSlot) return false;
  return bpf_map_update_elem(followed_, &pid, &entry, known ? BPF_EXIST : BPF_NOEXIST) == 0;
}

void ProcessEvents::Unfollow(pid_t pid, uint64_t serial) {
  if (SerialOf(pid) == serial) bpf_map_delete_elem(followed_, &pid);
}

}  // namespace mlbpf
