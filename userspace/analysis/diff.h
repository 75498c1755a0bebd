// What changed between two snapshots, of one trace or of two.
//
// A process is paired with itself. Only in snapshots of separate runs are others paired, by
// executable and then by command. Sites are paired by build id and offset, and in files that were
// rebuilt, by function names.
#pragma once

#include <vector>

#include "analysis/identity.h"
#include "analysis/process_pairs.h"
#include "analysis/summary.h"
#include "model/snapshot.h"

namespace mlbpf {

enum class Presence : uint8_t { kBoth, kNew, kGone };

struct Diff {
  SnapshotSummary before;
  SnapshotSummary after;
  // Each count and byte figure is the second snapshot's less the first's; a process or site that
  // one of them lacks counts as zero there. Names, stacks and trends are the second's. It has no
  // single blocks, only the errors whose count changed, and `out_of_memory` only where it is new.
  Snapshot change;
  std::vector<Presence> presence;  // Of each process of `change`.
};

Diff DiffSnapshots(const Snapshot& before, const Snapshot& after,
                   Histories histories = Histories::kOne);

// The change of one program since `before`, which may lack it.
Process DiffProgram(const Snapshot& before, ListedProcess after);

// For two listings of one program. If this holds for each step of a range, then the steps' changes
// add up to that of the range.
bool ChangesAddUp(ListedProcess before, ListedProcess after);

}  // namespace mlbpf
