// The wire between the BPF programs and user space: map keys and values, and ring-buffer events.
//
// One call of malloc, from end to end:
//   1. The link's cookie names a Group (whose process? armed?) and a Probe (what does the function
//      do, and where are its arguments?).
//   2. At entry the stack is walked and hashed to a stack id. The first time, a StackEvent carries
//      its frames to user space.
//   3. At return a Block is stored under {process, heap, address}, and the Site is counted.
//
// User space writes Groups, Probes, CodeRanges and unwind rows. The programs write the rest.
#pragma once

#include <linux/types.h>
#include <stdbool.h>

// The programs are built for the processor of the mlbpf that embeds them.
#if defined(__x86_64__) || defined(__TARGET_ARCH_x86)
#define ABI_X86 1
#elif defined(__aarch64__) || defined(__TARGET_ARCH_arm64)
#define ABI_ARM64 1
#elif defined(__mips64) || defined(__TARGET_ARCH_mips64)
#define ABI_MIPS 64
#elif defined(__mips__) || defined(__TARGET_ARCH_mips32)
#define ABI_MIPS 32
#else
#error "mlbpf runs on x86-64, arm64 and MIPS"
#endif

#ifdef __cplusplus
namespace mlbpf::abi {
#define ABI_SIZE(type, size) static_assert(sizeof(struct type) == (size))
#else
#define ABI_SIZE(type, size) _Static_assert(sizeof(struct type) == (size), #type)
#endif

enum {
  kMaxProcesses = 8192,
  kMaxHeaps = 64,
  kMaxShards = 8,
  kMaxFrames = 480,  // With its header, a stack must fit the largest BPF allocation, 4 KiB.
  kChunkBytes = 2048,
  kMaxCopyChunks = 32,
  kFreedWays = 4,
  kMaxPath = 1024,
  kNoSlot = kMaxProcesses,
  kEverySlot = kMaxProcesses + 1,
  kMallocHeapId = 0,
  kLimitPassed = 1,
};

enum UnwindMode { kUnwindTables, kUnwindFramePointers, kUnwindInUserSpace };

// ---- What is probed ----

enum Role {
  kAllocate,      // Returns a block.
  kResize,        // Releases `address` and returns a block.
  kRelease,       // Releases `address`.
  kWrapAllocate,  // operator new: lends its size, family and stack to the allocation that it makes.
  kWrapRelease,   // An operator delete that only calls free: lends its family and stack.
  kReport,        // A system-call wrapper, which user space accounts for.
  kReturnSite,    // A `ret`, or a jump to a function that returns its first argument, `address`.
  kUnknownJump,   // An indirect jump, after which the return may go unseen.
  kLoaderChange,  // The dynamic loader's hook for debuggers.
  kAskSize,       // Tells the program how much of `address` it may use.
};

enum ProbeFlag {
  kMark = 1 << 0,            // Inside a function, with the result already in `out`.
  kNarrow = 1 << 1,          // Handles and results are 32 bits wide.
  kZeroIsSuccess = 1 << 2,   // The result is an error number.
  kResultCanFail = 1 << 3,   // With `out`, `failure` applies to the result and not to the handle.
  kResultIsSize = 1 << 4,    // Resizes in place.
  kRoundsSize = 1 << 5,      // May ask the allocator for more than its caller did, up to `extra`.
  kFreesOnFailure = 1 << 6,  // A failed resize still releases the block.
  kStateIsPointer = 1 << 7,  // The loader's symbol is a pointer to its r_debug.
};

// A release must share a bit with the allocation. One address may serve several families.
enum Family { kFamilyMalloc = 1, kFamilyNew = 2, kFamilyNewArray = 4 };

// Where a value is when the probe fires: nowhere, in a word of pt_regs, or in a word of the stack,
// counted from the return address.
enum { kOperandNone = 0, kOperandRegister = 32, kOperandStack = 64 };

#ifdef ABI_X86
// Words of pt_regs, also under a 32-bit process. A call pushes its return address.
enum { kRegFp = 4, kRegResult = 10, kRegPc = 16, kRegSp = 19, kRegCount = 20, kPushedWords = 1 };
#elif defined(ABI_ARM64)
// The processor's own numbers. A call leaves its return address in the link register.
enum { kRegResult = 0, kRegFp = 29, kRegLink = 30, kRegSp = 31, kRegPc = 32, kRegCount = 33 };
enum { kPushedWords = 0 };
#else
enum { kRegResult = 2, kRegSp = 29, kRegFp = 30, kRegLink = 31, kRegPc = 32, kRegCount = 33 };
enum { kPushedWords = 0 };
#endif

struct Probe {
  __u64 failure;  // The handle that means "none".
  // The allocator's own code, relative to the probe. Its releases are never errors.
  // For the loader's hook, the start is where its r_debug is.
  __s32 own_code_start;
  __s32 own_code_end;
  __s16 stack_moved;  // Bytes pushed between the function's entry and the probe; popped if < 0.
  __u8 role;
  __u8 flags;
  __u8 heap;
  __u8 family;
  __u8 tag;                               // Handed back in a CallEvent.
  __u8 address, size, count, out, extra;  // Operands. The block's size is size * count.
  __u8 stepped;       // The kernel cannot emulate the instruction, so the trap costs far more.
  __u8 glibc_chunks;  // Its blocks are laid out as glibc's are.
  __u8 padding[2];
};
ABI_SIZE(Probe, 32);

// The probes on one file for one process. A cookie is group << 32 | probe.
struct Group {
  __u32 slot;   // Of its Process. With kEverySlot, each process's Followed entry says.
  __u32 epoch;  // It is ignored unless this is the process's epoch.
  __u32 rank;   // Of two sets of links to one process, each thread obeys the higher.
  __u32 armed;  // Until then calls are followed, but nothing is recorded.
};
ABI_SIZE(Group, 16);

struct Process {
  __u32 id;     // Never reused, so that no two programs share records.
  __u32 epoch;  // Advances at every exec.
  __u32 rank;   // Groups above it are not in force yet.
  __u32 word_size;
  __u32 code_version;  // Selects its CodeRanges.
  __u32 code_count;
  __u32 code_unloads;  // `unloads` when those were read. If they differ, the ranges may be stale.
  __u32 unloads;
  __u32 releases_only;  // Its allocations are no longer seen. Releases only take blocks out.
  __u32 judge_pairing;  // 0 if the families of its calls are not to be trusted.
  // A word can be a return address only in the executable or from library_floor up.
  __u64 executable_start, executable_end, library_floor;
  __u64 complete_heaps;  // A bit for each heap of which every block is known.
  __s64 live_bytes, peak_bytes;
  __s64 dropped;
  __s64 open_calls;
  __u64 traps, stepped_traps;
  __u64 trap_limit;  // If set, the trap that passes it advances the epoch and leaves kLimitPassed.
};
ABI_SIZE(Process, 128);

// ---- Blocks and sites ----

// Every key that belongs to a process starts with its id.
struct BlockKey {
  __u32 process;
  __u32 heap;
  __u64 address;
};
ABI_SIZE(BlockKey, 16);

struct Block {
  __u64 size;
  __u64 stack;  // 0 only in a Block that is absent.
  __u64 born_ns;
  __u32 thread;
  __u32 family;
};
ABI_SIZE(Block, 32);

struct SiteKey {
  __u32 process;
  __u32 heap;
  __u64 stack;
};
ABI_SIZE(SiteKey, 16);

struct Site {
  __u64 allocs, frees, allocated_bytes, freed_bytes;
};
ABI_SIZE(Site, 32);

struct FreedBlock {
  struct BlockKey key;
  struct Block block;
  __u64 free_stack;
  __u64 freed_ns;
};
ABI_SIZE(FreedBlock, 64);

struct FreedSet {
  struct FreedBlock ways[kFreedWays];
};

struct CallKey {
  __u32 process;
  __u32 heap;
  __u64 sp;
};

// A call that has been entered.
struct Call {
  __u64 sp;  // At its entry, which on x86 is where its return address is. 0: there is no call.
  __u64 return_address;
  __u64 stack;
  __u64 address, size, count, out, extra;
  __u64 old_out;  // What `out` pointed to at entry.
  __u64 entered_ns;
  struct Block old;  // What a resize took out of the map.
  struct Probe probe;
  __u32 probe_index;
  __u8 escaped;
  __u8 inside_allocator;
  __u8 padding[2];
};
ABI_SIZE(Call, 152);

// ---- Overflows ----

enum { kGuardWords = 3, kGuardBytes = 8 * kGuardWords, kSaneHeader = 32 | 1 };

union SpareBytes {
  __u8 bytes[kGuardBytes];
  __u64 words[kGuardWords];
};

// What lay behind a block when it was made. All zero: nothing is known.
struct Guard {
  union SpareBytes spare;
  __u32 spare_size;  // From the requested size to the usable one.
  __u16 count;       // How many of the spare bytes are kept, and must not change.
  __u16 has_header;  // The next chunk's follows the spare bytes.
};

// The value of the block maps where overflows are checked.
struct GuardedBlock {
  struct Block block;
  struct Guard guard;
};
ABI_SIZE(GuardedBlock, 64);

// What lies behind a block now. A part that cannot be read is given as intact.
struct Tail {
  union SpareBytes spare;
  __u64 header;
};

// The header behind a chunk in use says so, is not that of a mapping, and holds a size. A
// fencepost is only two words long, and a heap that is being closed shows none for a moment.
static inline bool is_sane_header(__u64 header, __u32 word_size) {
  return (header & (word_size == 8 ? 11 : 3)) == 1 && header < 1ULL << 40;
}

static inline bool is_intact(const struct Guard* guard, const struct Tail* tail, __u32 word_size) {
  return guard->spare.words[0] == tail->spare.words[0] &&
         guard->spare.words[1] == tail->spare.words[1] &&
         guard->spare.words[2] == tail->spare.words[2] && is_sane_header(tail->header, word_size);
}

// ---- Watchpoints ----

enum { kMaxClauses = 4, kWatchRegisters = 32, kZeroRegister = kWatchRegisters - 1 };

// Holds for the values from `low` to `high`, or for all others.
struct Clause {
  __u64 low, high;
  __u64 negated;
};

struct Condition {
  struct Clause clauses[kMaxClauses];
  __u64 sign;  // This bit is flipped first, which puts negative values below the others.
  __u32 count;
  __u32 any;  // One clause is enough.
};

static inline bool holds(const struct Condition* condition, __u64 value) {
  value ^= condition->sign;
  for (__u32 i = 0; i < kMaxClauses && i < condition->count; ++i) {
    const struct Clause* clause = &condition->clauses[i];
    const bool met = (value >= clause->low && value <= clause->high) != clause->negated;
    if (met == (condition->any != 0)) return met;
  }
  return !condition->any;
}

// An instruction that only changes a value, such as an increment, is not to blame for one that met
// the condition before.
static inline bool is_reported(const struct Condition* condition, bool exact, __u64 old_value,
                               __u64 value) {
  return holds(condition, value) && (exact || !condition->count || !holds(condition, old_value));
}

// The word of `mlbpf watch`.
struct WatchedWord {
  __u64 address;
  __u32 size;
  __u32 slot;
  struct Condition condition;
  __u64 value;  // As the last write left it.
  __u64 writes;
  __u32 last_thread;
  __u32 contended;  // More than one thread has written to it.
};

struct StoreKey {
  __u64 pc;  // Behind the instruction.
  __u64 unloads;
};

// An instruction that writes `source + immediate` to `base + index * scale + displacement`.
struct Store {
  __u8 size;  // 0 if it is any other instruction.
  __u8 source, base, index;
  __u32 scale;
  __s64 displacement;
  __u64 immediate;
};

// By the time a trap is handled, another thread may have written again. The registers still tell
// what this one wrote, if its store covers the whole word.
static inline bool find_stored(const struct Store* store, const __u64* registers,
                               const struct WatchedWord* word, __u64* value) {
  const __u32 target = registers[store->base % kWatchRegisters] +
                       registers[store->index % kWatchRegisters] * store->scale +
                       store->displacement;
  const __u64 offset = (__u32)((__u32)word->address - target);
  if (offset + word->size > store->size) return false;
  const __u64 whole = registers[store->source % kWatchRegisters] + store->immediate;
  *value = whole >> 8 * offset & ~0ULL >> (64 - 8 * word->size);
  return true;
}

// The first byte behind a block of --watch-site.
struct EndKey {
  __u64 task_group;  // As the kernel numbers it.
  __u64 address;
};

struct WatchedEnd {
  __u64 block;
  __u64 slot;
};

// ---- Unwinding ----

// A frame is module << 32 | ELF address, or this bit and an address that belongs to no file.
#define ABI_ANONYMOUS_FRAME (1ULL << 63)

struct CodeKey {
  __u32 version;
  __u32 index;  // Ranges are numbered by address.
};

struct CodeRange {
  __u64 start, end;
  __u64 bias;    // Address in memory less ELF address.
  __u32 module;  // 0 for anonymous code.
  __u32 rows : 31;
  __u32 permanent : 1;  // It cannot be unloaded.
};
ABI_SIZE(CodeRange, 32);

enum Rule { kCut, kOutermost, kFromSp, kFromFp, kRealigned, kPlt, kSignal };

#ifdef ABI_X86
struct Row {
  __u32 address;
  __s32 cfa : 22;  // In units of 4 bytes, but in bytes for kPlt.
  __u32 fp : 7;    // The caller's fp is this many units below the CFA. 0: not saved.
  __u32 rule : 3;
};
ABI_SIZE(Row, 8);
#else
struct Row {
  __u32 address;
  __s32 cfa : 29;
  __u32 rule : 3;
  __u16 fp;
  __u16 link;  // The same for the return address.
};
ABI_SIZE(Row, 12);
#endif

enum { kRowsPerPage = 3968 / sizeof(struct Row) };

struct RowPageKey {
  __u32 module;
  __u32 page;
};

struct RowPage {
  struct Row rows[kRowsPerPage];
};

// ---- Events ----

enum EventKind {
  kEventStack,
  kEventFramePointers,
  kEventStackChunk,
  kEventStackCopy,
  kEventBadRelease,
  kEventCall,
  kEventLibrary,
  kEventLibrariesEnd,
  kEventOverLimit,
  kEventOverflow,
  kEventWatchRequest,
  kEventWrite,
  kEventFork,
  kEventVfork,
  kEventExec,
  kEventAnchorExit,
  kEventExit,
};

struct EventHeader {
  __u32 kind;
  __u32 process;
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

enum BadRelease { kReleasedTwice, kReleasedUnknown, kReleasedInterior, kReleasedMismatched };

struct BadReleaseEvent {
  struct EventHeader header;
  __u32 what;
  __u32 family;
  __u64 address;
  __u64 stack;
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

struct OverLimitEvent {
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

// ---- The kernel's heap ----

enum { kKernelFrames = 32, kKmallocCache = 1, kPageCache = 2 };

struct KernelSiteKey {
  __u64 caller;  // Of the slab allocator; 0 for pages.
  __s64 trace;   // In the stack-trace map; negative if that failed.
};

struct KernelSite {
  __u64 allocs, allocated_bytes;
  __u64 unseen_frees;  // Its blocks that were given out again while they seemed to be live.
};

// Keyed by the address of an object, or of a page's description.
struct KernelBlock {
  struct KernelSiteKey site;
  __u64 cache;  // The address of a named one, kKmallocCache or kPageCache.
  __u32 size;
  __u32 pid;
  char command[16];
};
ABI_SIZE(KernelBlock, 48);

struct CacheName {
  char text[32];
};

// ---- Following processes ----

// Keyed by pid as mlbpf's own PID namespace numbers it.
struct Followed {
  __u64 serial;  // Tells apart two processes with one pid.
  __u32 slot;
  __u32 anchor;           // The thread that the links are tied to.
  __u32 anchor_is_vital;  // Its exit ends the probes.
  __u32 borrows;          // A child of vfork, with its parent's slot.
};
ABI_SIZE(Followed, 24);

struct LifecycleEvent {
  struct EventHeader header;
  __u32 pid;
  __u32 other;   // A fork's parent, or the thread that left. In an exec: 1 unless the main thread.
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

// ---- Reading threads ----

#ifdef ABI_X86
enum { kGeneralRegisters = 15, kVectorBytes = 2560 };  // From xmm0 to zmm31.
#else
enum { kGeneralRegisters = 31, kVectorBytes = 512 };
#endif

struct ThreadRecord {
  __u32 id;
  __u32 cpu;
  __u8 runnable;
  __u8 on_cpu;
  __u16 policy;
  __u32 vector_bytes;
  __u64 context_switches;
  __s64 system_call;  // Negative if it entered the kernel in another way.
  __u64 code_segment;
  __u64 stack_pointer;
  __u64 tls_base;
  __u64 gs_base;
  __u64 gs_descriptor;  // Where a 32-bit thread has its TLS base.
  __u64 signal_stack;
  __u64 signal_stack_size;
  __u64 registers[kGeneralRegisters];
  __u8 vectors[kVectorBytes];
};

#ifdef __cplusplus
}  // namespace mlbpf::abi
#endif
