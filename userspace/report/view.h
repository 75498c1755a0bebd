// Snapshots as the web view reads them. docs/web.md describes the JSON, and web/src/answers.ts is
// its other end. Every name in it is printable.
#pragma once

#include <string>

#include "analysis/identity.h"
#include "base/status.h"
#include "model/snapshot.h"
#include "report/view_stacks.h"

namespace mlbpf {

// "4242.0": the pid and the generation.
std::string IdInTrace(ProcessKey key);
// "4242-9f2c01ab", which stays the same in every trace. Without a start time, it is the other id.
std::string ViewId(ListedProcess listed);
// By either id.
const Process* FindViewed(const Snapshot& snapshot, const std::string& id);

// The processes, worst first, and the findings that `earlier` lacks. That may be null.
std::string MachineView(const Snapshot& snapshot, const Snapshot* earlier);

// The stats, story, sites and errors of a process.
std::string ProcessView(ListedProcess listed, ViewStacks& stacks);
// The same for what has changed since `before`, which lacks the process if that is new.
std::string ChangeView(const Snapshot& before, ListedProcess after, ViewStacks& stacks);

// What the graph shows of a process at one snapshot.
std::string StatsView(const Process& process);

// Every live block of the heaps that lie in memory.
inline constexpr int64_t kMostViewedBlocks = 5'000'000;
absl::StatusOr<std::string> LayoutView(const Process& process, ViewStacks& stacks);

}  // namespace mlbpf
