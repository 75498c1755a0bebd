// Which processes a trace is about, besides their descendants.
#pragma once

#include <string>
#include <vector>

#include "base/status.h"
#include "proc/process_dir.h"

namespace mlbpf {

struct Selection {
  std::vector<pid_t> pids;
  std::vector<std::string> names;       // Of the process, or of its executable.
  std::vector<std::string> units;       // Of systemd. A name without a suffix is a service.
  std::vector<std::string> cgroups;     // With all below them.
  std::vector<std::string> containers;  // A name, or the start of an id.
  std::vector<std::string> pods;        // NAME or NAMESPACE/NAME.
  bool all = false;
  bool wait = false;  // It is no error that nothing matches yet.

  // Processes that start later may match too.
  bool IsOpen() const { return all || !names.empty() || NamesGroups(); }
  // A unit that was waited for may well restart, or run one command after another.
  bool IsEndless() const { return all || (wait && NamesGroups()); }
  bool NamesGroups() const {
    return !units.empty() || !cgroups.empty() || !containers.empty() || !pods.empty();
  }
  // By anything but `pids`.
  bool Matches(const ProcessDir& process) const;
  // Such as "the name nginx or the unit web.service".
  std::string Describe() const;
  // It is for when no process matches.
  absl::Status CheckMayBeEmpty() const;
};

}  // namespace mlbpf
