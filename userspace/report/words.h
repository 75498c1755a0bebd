// The words that every output uses for the model's kinds. Scripts depend on them.
#pragma once

#include "model/snapshot.h"

namespace mlbpf {

inline const char* NameOf(Coverage coverage) {
  constexpr const char* kNames[] = {"exact", "since-attach", "sampled", "counters"};
  return kNames[static_cast<int>(coverage)];
}

inline const char* NameOf(FindingKind kind) {
  constexpr const char* kNames[] = {"double-free", "invalid-free", "mismatched-free"};
  return kNames[static_cast<int>(kind)];
}

inline const char* NameOf(Verdict verdict) {
  constexpr const char* kNames[] = {"definitely_lost", "indirectly_lost", "possibly_lost",
                                    "reachable", "unjudged"};
  return kNames[static_cast<int>(verdict)];
}

inline constexpr Verdict kJudgedVerdicts[] = {Verdict::kDefinitelyLost, Verdict::kIndirectlyLost,
                                              Verdict::kPossiblyLost, Verdict::kReachable};

}  // namespace mlbpf
