// Decides what the service's log says: each finding once, and a few lines on what changed. A loss
// or growth is a notice until it matters, and then a process gets one warning.
//
//   for (const LogEntry& item : logger.In(snapshot)) Log(item);
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "analysis/diff.h"
#include "model/log_entry.h"

namespace mlbpf {

class FindingLogger {
 public:
  // Empty if it has been told.
  std::optional<LogEntry> Of(const Process& process, const MemoryError& error);
  // Every snapshot, in order. What was told of a process that it lacks is forgotten.
  std::vector<LogEntry> In(const Snapshot& snapshot);

 private:
  struct Logged {
    std::set<std::string> errors;
    std::set<std::string> leaks;
    // Another warning needs a much larger loss of another kind, or twice the memory.
    std::string warned_leak;
    int64_t warned_lost_bytes = 0;
    int64_t warned_memory_bytes = 0;
    bool growing = false;
    bool has_line_of_growth = false;
    bool dropping = false;
    bool out_of_memory = false;
    bool failed = false;
    bool partly_judged = false;
  };

  static void AddLeaks(const Snapshot& snapshot, const Process& process, Logged& logged,
                       std::vector<LogEntry>& items);
  static void AddGrowth(const Process& process, Logged& logged, std::vector<LogEntry>& items);
  void AddEntriesFor(const Snapshot& snapshot, const Process& process,
                     std::vector<LogEntry>& items);

  std::map<ProcessKey, Logged> logged_;
  bool machine_growing_ = false;
  bool machine_matters_ = false;
};

// One line for the snapshot, and one for each of the few processes that gained most. `before` may
// be null.
LogEntry ShortDiff(const Snapshot* before, const Snapshot& after);

}  // namespace mlbpf
