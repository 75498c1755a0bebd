// The words for the model's kinds. Scripts and history files depend on them: only append.
#pragma once

#include "model/inventory.h"
#include "model/snapshot.h"

namespace mlbpf {

inline constexpr const char* kCoverageNames[] = {"exact", "since-attach", "sampled", "counters"};
inline constexpr const char* kMemoryErrorKindNames[] = {"double-free", "invalid-free",
                                                        "mismatched-free", "overflow"};
inline constexpr const char* kVerdictNames[] = {"definitely_lost", "indirectly_lost",
                                                "possibly_lost", "reachable", "unjudged"};
inline constexpr const char* kChosenByNames[] = {"nobody", "parent", "user"};
inline constexpr const char* kEvidenceNames[] = {"proven", "likely"};

inline const char* NameOf(ChosenBy who) { return kChosenByNames[static_cast<int>(who)]; }
inline const char* NameOf(Evidence evidence) { return kEvidenceNames[static_cast<int>(evidence)]; }
inline const char* NameOf(Coverage coverage) { return kCoverageNames[static_cast<int>(coverage)]; }
inline const char* NameOf(MemoryErrorKind kind) {
  return kMemoryErrorKindNames[static_cast<int>(kind)];
}
inline const char* NameOf(Verdict verdict) { return kVerdictNames[static_cast<int>(verdict)]; }

inline constexpr Verdict kJudgedVerdicts[] = {Verdict::kDefinitelyLost, Verdict::kIndirectlyLost,
                                              Verdict::kPossiblyLost, Verdict::kReachable};

}  // namespace mlbpf
