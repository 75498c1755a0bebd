// Where names come from.
#pragma once

#include <string>

#include "app/command.h"
#include "symbolizer/names/symbolizer.h"

namespace mlbpf {

void AddDebugDirFlag(Flags& flags, SymbolizerOptions* symbols);

// For snapshots that an agent took, and for cores.
struct BoardFlags {
  std::string sysroot;
  SymbolizerOptions symbols;
};
void AddBoardFlags(
    Flags& flags, BoardFlags* board,
    const char* sysroot_help = "A copy of the files of the board that an agent ran on");

}  // namespace mlbpf
