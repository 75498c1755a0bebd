// Closes the files that no traced process maps any more, and then forgets all about them, so that
// mlbpf holds no more after months than after minutes.
#pragma once

#include <map>
#include <set>

#include "heaps/stack_table.h"
#include "probes/probe_engine.h"

namespace mlbpf {

class FileReleaser {
 public:
  FileReleaser(ProbeEngine& engine, StackTable& stacks, BackgroundSymbolizer& symbolizer)
      : engine_(engine), stacks_(stacks), symbolizer_(symbolizer) {}

  // Closes each file that has not been `in_use` for that long. Running programs may still show
  // stacks through the `known` ones. All events so far must have been handled.
  void CloseUnused(const std::set<ModuleId>& in_use, const std::set<ModuleId>& known,
                   absl::Duration unused_for);
  void ForgetClosed(const std::set<ModuleId>& known);

 private:
  ProbeEngine& engine_;
  StackTable& stacks_;
  BackgroundSymbolizer& symbolizer_;
  std::map<ModuleId, absl::Duration> unused_since_;
};

}  // namespace mlbpf
