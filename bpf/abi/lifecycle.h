// Forks, execs and exits.
#pragma once

#include "bpf/abi/events.h"

ABI_BEGIN

// Keyed by pid as mlbpf's own PID namespace numbers it.
struct Followed {
  __u64 serial;  // Tells apart two processes with one pid.
  __u32 slot;
  __u32 anchor;              // The thread that the links are tied to.
  __u32 anchor_is_required;  // Its exit ends the probes.
  __u16 borrows;             // A child of vfork, with its parent's slot.
  __u16 has_inherited;  // It may have an ancestor's breakpoints, and pass them on to its children.
};
ABI_SIZE(Followed, 24);

struct LifecycleEvent {
  struct EventHeader header;
  __u32 pid;
  // A fork's parent, the thread that left, or the signal that caused an exit. In an exec: 1 unless
  // the main thread made it.
  __u32 other;
  __u64 serial;  // 0 if the process is not followed.
  __u64 time_ns;
  __u32 slot;   // The spare one that the new program took, or kNoSlot.
  __u32 epoch;  // Of that slot.
  __u32 out_of_memory;
  __u32 path_size;
  char name[16];
};

// An exec that took a spare slot. The program may be gone before /proc can be asked about it.
struct ProgramEvent {
  struct LifecycleEvent exec;
  char path[kMaxPath + 256];  // The names on the way up from the executable, each ended by a zero.
};

ABI_END
