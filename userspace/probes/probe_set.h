// The links of one process, tied to one of its threads.
//
// Links go on and off one by one, so each file's probes are a group that records nothing until it
// is armed, and falls silent before its first link is closed.
#pragma once

#include <sys/types.h>

#include <functional>
#include <set>
#include <utility>
#include <vector>

#include "probes/probe_engine.h"

namespace mlbpf {

class ProbeSet {
 public:
  // The probes report to the process in `slot`. See abi::Group for `rank`.
  ProbeSet(ProbeEngine& engine, uint32_t slot, pid_t anchor, LinkMethod method, uint32_t rank)
      : engine_(engine), slot_(slot), anchor_(anchor), method_(method), rank_(rank) {}
  ProbeSet(const ProbeSet&) = delete;
  ProbeSet& operator=(const ProbeSet&) = delete;
  ~ProbeSet();

  pid_t anchor() const { return anchor_; }
  LinkMethod method() const { return method_; }
  uint32_t rank() const { return rank_; }

  // Makes the plan's probes follow calls in `epoch`. Links kept from an earlier epoch are reused.
  absl::Status Add(const ObjectFile& file, const MipsProbeSlot& mips_slot, uint32_t epoch);
  // Adds all that `other` has in `epoch`.
  absl::Status AddAllOf(const ProbeSet& other, uint32_t epoch);
  void Arm();
  // Links these parts of each plan, each apart from the others. KeepOnlyReleases needs that.
  void SetParts(std::vector<PlanPart> parts) { parts_ = std::move(parts); }
  void KeepOnlyReleases();
  // Closes the links on all files but the C library and the loader, which the next program is
  // likely to have too.
  void KeepOnlySystemFiles();
  void KeepOnlyEpoch(uint32_t epoch);
  // Closes the links on the file, or with null on all files. True if there were any.
  bool Remove(const ObjectFile* file);

  // Has the kernel take these probes' breakpoints out of every process that only inherited them.
  absl::Status ClearInherited();

  void AddFilesTo(std::set<ModuleId>& files) const;

 private:
  struct Group {
    const ObjectFile* file;
    MipsProbeSlot mips_slot;
    uint32_t index;
    PlanPart part;
  };

  absl::Status Link(const ObjectFile& file, const MipsProbeSlot& mips_slot, PlanPart part,
                    uint32_t epoch);
  void KeepOnly(const std::function<bool(const Group&)>& wanted);

  ProbeEngine& engine_;
  const uint32_t slot_;
  const pid_t anchor_;
  const LinkMethod method_;
  const uint32_t rank_;
  std::vector<PlanPart> parts_ = {PlanPart::kWhole};
  std::vector<Group> groups_;
};

}  // namespace mlbpf
