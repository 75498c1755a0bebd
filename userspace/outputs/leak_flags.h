// The flags that control the scan for lost blocks, and what they print.
#pragma once

#include <functional>
#include <string>

#include "app/command.h"
#include "collector/options.h"

namespace mlbpf {

// What the user is told of that many of valgrind's rules.
std::string SkippedRules(int count);
void AddSuppressionsFlag(Flags& flags, CollectorOptions* collector);
// --why, --read-swap, --suppressions and --gen-suppressions.
void AddLeakFlags(Flags& flags, CollectorOptions* collector, bool* generate_suppressions);

// The rules that would suppress the snapshot's losses, under a heading. Empty if it has none.
std::string SuggestSuppressions(const Snapshot& snapshot);

// Keeps a line of progress on `fd` during a long pass over memory, and wipes it afterwards. Null
// unless `fd` is a terminal.
std::function<void(uint64_t done, uint64_t total)> ShowScanProgress(int fd);

}  // namespace mlbpf
