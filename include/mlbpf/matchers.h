// GoogleTest matchers on the difference between two snapshots. A failure prints the sites that
// grew, with their stacks. Link GTest::gmock.
#pragma once

#include "gmock/gmock.h"
#include "mlbpf/testing.h"

namespace mlbpf::testing {

// Live bytes, exactly, if a Tracer took the snapshots. Otherwise Snapshot::memory_bytes().
MATCHER_P(GrewByLessThan, bytes,
          (negation ? "grew by at least " : "grew by less than ") + std::to_string(bytes) +
              " bytes") {
  const int64_t growth = arg.sites ? arg.live_bytes() : arg.memory_bytes();
  *result_listener << "which grew by " << growth << " bytes";
  return growth < static_cast<int64_t>(bytes);
}

// FigureGrewByLessThan("fds", 1)
MATCHER_P2(FigureGrewByLessThan, figure, limit,
           std::string(figure) + (negation ? " grew by at least " : " grew by less than ") +
               std::to_string(limit)) {
  *result_listener << "whose " << figure << " grew by " << arg.figure(figure);
  return arg.figure(figure) < static_cast<int64_t>(limit);
}

// A cache may grow, but no new block may be out of reach. Needs a Tracer.
MATCHER(LostNothing, negation ? "lost a block" : "lost nothing") {
  *result_listener << "which lost " << arg.lost_bytes() << " bytes";
  for (const Site& site : *arg.sites) {
    if (site.lost_blocks > 0) return false;
  }
  return true;
}

}  // namespace mlbpf::testing
