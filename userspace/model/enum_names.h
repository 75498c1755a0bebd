// The words for the model's kinds. Scripts and history files depend on them: only append.
#pragma once

#include "model/snapshot.h"

namespace mlbpf {

inline constexpr const char* kCoverageNames[] = {"exact", "since-attach", "sampled", "counters"};
inline constexpr const char* kMemoryErrorKindNames[] = {"double-free", "invalid-free",
                                                        "mismatched-free", "overflow"};
inline constexpr const char* kVerdictNames[] = {"definitely_lost", "indirectly_lost",
                                                "possibly_lost", "reachable", "unjudged"};
inline constexpr const char* kChosenByNames[] = {"nobody", "parent", "user"};

inline const char* NameOf(ChosenBy who) { return kChosenByNames[static_cast<int>(who)]; }
inline const char* NameOf(Coverage coverage) { return kCoverageNames[static_cast<int>(coverage)]; }
inline const char* NameOf(MemoryErrorKind kind) {
  return kMemoryErrorKindNames[static_cast<int>(kind)];
}
inline const char* NameOf(Verdict verdict) { return kVerdictNames[static_cast<int>(verdict)]; }

inline constexpr Verdict kJudgedVerdicts[] = {Verdict::kDefinitelyLost, Verdict::kIndirectlyLost,
                                              Verdict::kPossiblyLost, Verdict::kReachable};

}  // namespace mlbpf
