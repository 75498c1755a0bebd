// Under a budget a process is traced in periods, and each starts with empty records. What an
// earlier one proved still holds: a lost block stays lost, and an error has happened.
#pragma once

#include "model/snapshot.h"

namespace mlbpf {

// Adds the losses and errors of `earlier` to `later`. Stacks are matched by identity. True if
// `later` had a loss of its own at a site where `earlier` had none.
bool CarryFindings(const Process& earlier, Process& later);

// For losses that are in `later` already: which of them own which, and which are in doubt.
void CarryLossNotes(const std::vector<Site>& earlier, Process& later);

// Whether it has anything to carry. That includes what is suppressed or uncertain.
bool HasLossesOrErrors(const Process& process);

// The process without its blocks that are not lost.
Process OnlyFindings(const Process& process);

}  // namespace mlbpf
