// Forks, execs and exits of processes that mlbpf did not start. They arrive as ProcessChange
// events.
#pragma once

#include <sys/types.h>

#include <memory>

#include "probes/bpf_support.h"
#include "probes/probe_maps.h"

struct lifecycle_bpf;
struct no_btf_lifecycle_bpf;

namespace mlbpf {

class ProcessEvents {
 public:
  enum class Scope {
    kFamilies,  // All descendants of a followed process are followed.
    kMachine,   // Only a probed process's children are. Every kill for lack of memory is told.
    kEveryone,  // Every program is followed, and takes a spare slot as it starts.
  };

  static absl::StatusOr<std::unique_ptr<ProcessEvents>> Start(ProbeMaps& maps, Scope scope);
  ~ProcessEvents();

  // Otherwise an exit is told when the anchor ends, though other threads may go on.
  bool sees_last_thread() const { return skeleton_ != nullptr; }
  // Whether the forks and execs of every process in our PID namespace are told.
  void AnnounceAll(bool announce);
  void AddSpareSlot(uint32_t slot);

  // The serial of the followed process that has this pid now, or 0.
  uint64_t SerialOf(pid_t pid) const;
  // Starts following if need be, and ties the process to its probes. Returns its serial.
  absl::StatusOr<uint64_t> Follow(pid_t pid, uint32_t slot, pid_t anchor, bool anchor_is_required);
  // False if the process has taken a spare slot. The event that says so is on its way.
  bool GiveSlot(pid_t pid, uint32_t slot);
  void Unfollow(pid_t pid, uint64_t serial);

 private:
  explicit ProcessEvents(int followed);

  absl::Status StartWithTypes(ProbeMaps& maps, Scope scope, const PidNamespace& pid_namespace);
  absl::Status StartWithoutTypes(ProbeMaps& maps, Scope scope, const PidNamespace& pid_namespace);

  const int followed_;
  // One of them.
  Skeleton<lifecycle_bpf> skeleton_;
  Skeleton<no_btf_lifecycle_bpf> no_btf_;
};

}  // namespace mlbpf
