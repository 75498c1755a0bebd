// At a program's exit, valgrind has glibc and libstdc++ free what they keep for themselves. mlbpf
// makes a target run nothing, and so knows those blocks by the functions that allocate them.
#pragma once

#include "model/stack.h"

namespace mlbpf {

// Such as the buffer of standard output, a locale, or the table of a thread's TLS.
bool IsKeptByLibc(const Stack& stack);
// The reserve for exceptions.
bool IsKeptByLibstdcxx(const Stack& stack);

}  // namespace mlbpf
