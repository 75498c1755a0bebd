// Follows a program through the snapshots of a history, which may come from many traces.
//
// A process is its boot, pid and start time, and one of its programs is told by the executable.
// Within one trace, the key is enough.
#pragma once

#include "model/snapshot.h"

namespace mlbpf {

// A process as one snapshot lists it.
struct ListedProcess {
  const Snapshot& snapshot;
  const Process& process;
};

bool IsSameProgram(ListedProcess a, ListedProcess b);

// For two listings of one program: whether one run of mlbpf made both.
bool IsSameCapture(ListedProcess a, ListedProcess b);

// Null if the snapshot lacks it. Of several runs of one executable, it gives the last.
const Process* FindProgram(const Snapshot& snapshot, ListedProcess wanted);

}  // namespace mlbpf
