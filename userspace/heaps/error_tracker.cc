#include "heaps/error_tracker.h"

#include <cstdint>

#include "probes/probed_process.h"

namespace mlbpf {

const MemoryError* ErrorTracker::Add(const BadRelease& release, bool has_threads) {
  // A call that was under way when the probes went on returns a block that is never recorded.
  constexpr uint64_t kCallsInFlightNs = 100'000'000;
  const TraceCoverage& coverage = context_.process.coverage();
  bool may_have_missed_a_call = context_.process.dropped_events() > 0;
  if (release.kind == MemoryErrorKind::kDoubleFree) {
    // A block that was given out unseen looks as if it had stayed freed.
    if (release.known->freed_ns < coverage.gap_ended_ns) return nullptr;
    may_have_missed_a_call |= has_threads && !coverage.every_block &&
                              release.known->freed_ns < coverage.armed_ns + kCallsInFlightNs;
  }
  if (may_have_missed_a_call && wants_certainty_) return nullptr;
  return log_.Add(release, context_.engine.planner().HeapName(release.heap),
                  may_have_missed_a_call);
}

const MemoryError* ErrorTracker::Add(const Overflow& overflow) {
  // A watchpoint fired but nothing has changed. The allocator keeps its own headers up to date, and
  // a masked vector store may trap for bytes that it leaves alone.
  if (overflow.extent == 0 &&
      ((!overflow.has_spare_bytes &&
        context_.code.HasGlibcChunks(context_.stacks.Caller(overflow.writer))) ||
       context_.process.code().StoreBefore(overflow.writer_pc).size == 0)) {
    return nullptr;
  }
  const bool may_have_missed_a_call = context_.process.dropped_events() > 0;
  if (may_have_missed_a_call && wants_certainty_) return nullptr;
  return log_.Add(overflow, may_have_missed_a_call);
}

}  // namespace mlbpf
