// Verdicts on blocks: from one pass where nothing runs, and from several where threads do.
//
// A pass over running threads is no snapshot: a pointer can move from memory not yet read to memory
// already read. So each further round looks again for the blocks that no round has reached, and a
// block is lost only if, in all of them, nothing pointed to it, it did not change and it stayed
// allocated.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "model/snapshot.h"
#include "scan/memory_pass.h"

namespace mlbpf {

class ScanTarget {
 public:
  virtual ~ScanTarget() = default;

  virtual absl::StatusOr<PassView> Look() = 0;
  // After a pass: a new view if mappings have come or gone since the last one, or else nothing.
  virtual absl::StatusOr<std::optional<PassView>> LookAgain() = 0;
  // Whether every thread has slept since the last Look, which makes that pass a true snapshot.
  virtual absl::StatusOr<bool> StoodStill() = 0;
  // The live blocks now, by address. It may leave out those that the first pass found reachable.
  virtual absl::StatusOr<std::vector<Block>> Drain() = 0;
  // Gives the threads time to move on, and returns a monotonic time in nanoseconds.
  virtual uint64_t Pause() = 0;
  // What the start of a chain of pointers is called.
  virtual std::string Describe(const RootPointer& root) = 0;
};

struct ScanVerdicts {
  std::map<std::pair<SiteId, SiteId>, Amount> owned;  // By the owner's site, then the block's.
  std::map<SiteId, PointerChain> chains;
  UntracedMemory untraced;
};

// These set the verdict of each of `blocks`, or of none if they fail. The blocks are sorted by
// address, and none lies in another.
absl::StatusOr<ScanVerdicts> JudgeStopped(ScanTarget& target, absl::Span<Block> blocks,
                                          const PassOptions& options);
// The target's views must count all heap as a root, since it may allocate at any moment.
absl::StatusOr<ScanVerdicts> JudgeRunning(ScanTarget& target, absl::Span<Block> blocks,
                                          const PassOptions& options);

// Sums the verdicts up in the sites of the malloc heap.
void RecordVerdicts(absl::Span<const Block> blocks, ScanVerdicts verdicts, Process& process);

}  // namespace mlbpf
