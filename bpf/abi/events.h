// What the probes send through the ring buffer.
#pragma once

#include "bpf/abi/guards.h"
#include "bpf/abi/watchpoints.h"

ABI_BEGIN

enum EventKind {
  kEventStack,
  kEventFramePointers,
  kEventStackChunk,
  kEventStackCopy,
  kEventBadRelease,
  kEventCall,
  kEventLibrary,
  kEventLibrariesEnd,
  kEventEpochEnd,
  kEventOverflow,
  kEventWatchRequest,
  kEventWrite,
  kEventPythonStack,
  kEventPythonCode,
  kEventFork,
  kEventVfork,
  kEventExec,
  kEventAnchorExit,
  kEventExit,
};

struct StackEvent {
  struct EventHeader header;
  __u64 stack;
  __u32 count;
  __u32 truncated;
  __u64 frames[kMaxFrames];  // Only `count` are sent.
};

struct FramePointersEvent {
  struct EventHeader header;
  __u64 stack;
  __u64 pc;
  __s64 trace;  // In the kernel's stack-trace map; negative if that failed.
};

// The chunks of a stack come in order, followed by their StackCopyEvent.
struct StackChunkEvent {
  struct EventHeader header;
  __u64 thread;
  __u64 address;
  __u8 bytes[kChunkBytes];
};

struct StackCopyEvent {
  struct EventHeader header;
  __u64 thread;
  __u64 stack;
  __u64 pc, sp, fp;
};

enum BadRelease {
  kReleasedTwice,
  kReleasedUnknown,
  kReleasedInterior,
  kReleasedMismatched,
  kReleasedWithWrongSize,
  kReleasedWithWrongAlignment
};

struct BadReleaseEvent {
  struct EventHeader header;
  __u32 what;
  __u32 family;
  __u64 address;
  __u64 stack;
  __u64 size, alignment;    // What the release states, or 0.
  struct FreedBlock known;  // As much as is known of the block.
};

struct CallEvent {
  struct EventHeader header;
  __u8 tag;
  __u8 inside_allocator;
  __u8 padding[6];
  __u32 pid, thread;
  __u64 stack;
  __u64 entered_ns, returned_ns;
  __u64 arguments[4];
  __u64 result;
  __u64 out;
};

// After each change the loader's whole list is sent, followed by kEventLibrariesEnd.
struct LibraryEvent {
  struct EventHeader header;
  __u32 index;  // In kEventLibrariesEnd, how many there were.
  __u32 unloads;
  __u64 bias;
  __u64 dynamic;
  char path[kMaxPath];  // Sent up to its end.
};

// The links of that epoch must come off at once.
struct EpochEndEvent {
  struct EventHeader header;
  __u32 slot;
  __u32 epoch;  // The one that has ended.
};

struct OverflowEvent {
  struct EventHeader header;
  struct BlockKey key;
  struct GuardedBlock known;
  struct Tail tail;
  __u64 release_stack;
  __u64 writer_stack, writer_pc;  // Only from a watchpoint.
  __u64 word_size;
};

// The thread waits until this end is watched, or its stack is known to be of no interest.
struct WatchRequestEvent {
  struct EventHeader header;
  __u64 stack;
  __u64 block;
  struct EndKey end;
};

struct WriteEvent {
  struct EventHeader header;
  __u64 thread;
  __u64 stack;
  __u64 time_ns;
  __u64 old_value;
  __u64 value_read;  // From memory, after the write.
  __u64 unloads;
  __u64 registers[kWatchRegisters];
};

ABI_END
