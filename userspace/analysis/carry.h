// Under a budget a process is traced in stints, and each starts with empty records. What an earlier
// one proved still holds: a lost block stays lost, and an error has happened.
#pragma once

#include "model/snapshot.h"

namespace mlbpf {

// Adds the losses and errors of `earlier` to `later`. Stacks are matched by identity. True if
// `later` had a loss of its own at a site where `earlier` had none.
bool CarryFindings(const Process& earlier, Process& later);

// The process without its blocks that are not lost.
Process OnlyFindings(const Process& process);

}  // namespace mlbpf
