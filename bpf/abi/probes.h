// What is probed, and for which process.
#pragma once

#include "bpf/abi/basics.h"
#include "bpf/abi/python.h"

ABI_BEGIN

enum Role {
  kAllocate,      // Returns a block.
  kResize,        // Releases `address` and returns a block.
  kRelease,       // Releases `address`.
  kWrapAllocate,  // operator new: lends its size, family and stack to the allocation that it makes.
  kWrapRelease,   // An operator delete that only calls free: lends its family and stack.
  kReport,        // A system-call wrapper, which user space accounts for.
  kReturnSite,    // The call is certain to return `address`.
  kUnknownJump,   // An indirect jump, after which the return may go unseen.
  kLoaderChange,  // The dynamic loader's hook for debuggers.
  kAskSize,       // Tells the program how much of `address` it may use.
  kReenter,       // A release jumps back to its own start, which is no second call.
  kChooseOwner,   // The thread's blocks belong to `address` from now on. See bpf/owners.h.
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

enum ProbeTrait {
  // The block is a string of `char_size`: a copy of that at `address`, which `size` may limit.
  kCopiesString = 1 << 0,
  kMakesString = 1 << 1,   // The same, but a new one. There is no block unless `address` is null.
  kAddressInOut = 1 << 2,  // The block to resize is the one that `out` points to.
  kSizeInWords = 1 << 3,
  kExtraIsOwner = 1 << 4,
  // An operator new or delete of which `extra` is the alignment, if it has one.
  kKnowsAlignment = 1 << 5,
  // The call that pairs with this one may go unseen, so its absence proves nothing.
  kMayBeUnpaired = 1 << 6,
};

// The tag of a probe on the malloc heap. The owner is `address`, or `extra` where a call returns.
enum OwnerChange { kKeepOwner, kDestroyOwner, kDissolveOwner, kNameOwner };

// A release must share a bit with the allocation. One address may serve several families.
enum Family { kFamilyMalloc = 1, kFamilyNew = 2, kFamilyNewArray = 4 };

// Where a value is when the probe fires: nowhere, in a word of pt_regs, or in a word of the stack,
// counted from the return address.
enum { kOperandNone = 0, kOperandRegister = 32, kOperandStack = 64 };

#ifdef ABI_X86
// Words of pt_regs, also under a 32-bit process. A call pushes its return address.
enum { kRegFp = 4, kRegResult = 10, kRegPc = 16, kRegFlags = 18, kRegSp = 19, kRegCount = 20 };
enum { kPushedWords = 1 };
#elif defined(ABI_ARM64)
// The processor's own numbers. A call leaves its return address in the link register.
enum { kRegResult = 0, kRegFp = 29, kRegLink = 30, kRegSp = 31, kRegPc = 32, kRegCount = 33 };
enum { kPushedWords = 0 };
#else
enum { kRegResult = 2, kRegSp = 29, kRegFp = 30, kRegLink = 31, kRegPc = 32, kRegCount = 33 };
enum { kPushedWords = 0 };
#endif

// The others follow in the order of x86's opcodes, so the lowest bit turns one into its opposite.
enum { kAlways = 0, kFirstCondition = 16 };

// Whether x86 would take a conditional jump.
static inline bool meets_condition(__u64 flags, __u64 condition) {
  if (condition == kAlways) return true;
  const __u64 carry = flags & 1, parity = flags >> 2 & 1, zero = flags >> 6 & 1;
  const __u64 sign = flags >> 7 & 1, overflow = flags >> 11 & 1, less = sign ^ overflow;
  const __u64 met = overflow | carry << 1 | zero << 2 | (carry | zero) << 3 | sign << 4 |
                    parity << 5 | less << 6 | (less | zero) << 7;
  return (met >> (condition >> 1 & 7) ^ condition) & 1;
}

// Probe.zeroed has a bit for each four of a block's first bytes, or else says that all will be
// zero.
enum { kZeroedBytes = 16, kAllZeroed = 0xff };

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
  __u8 tag;  // Handed back in a CallEvent, or else an OwnerChange.
  // Operands. The block's size is size * count, and a release may state one. At a return site,
  // `extra` may name a register from which `stack_moved` counts in place of the stack pointer.
  __u8 address, size, count, out, extra;
  __u8 stepped : 1;       // The kernel cannot emulate the instruction, so the trap costs far more.
  __u8 glibc_chunks : 1;  // Its blocks are laid out as glibc's are.
  __u8 char_size : 6;
  __u8 traits;
  __u8 condition;  // A return site or an unknown jump counts only if the flags meet this.
  __u8 zeroed;     // What the allocator has yet to set to zero after this return site.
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

// Requested sizes, both included.
struct SizeRange {
  __u32 least, most;
};
enum { kMaxAims = 4 };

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

  // With any aims, only allocations of these sizes are recorded, and no release is seen.
  struct SizeRange aims[kMaxAims];
  __u32 aim_count;

  // See bpf/faults.h.
  __u32 missed_faults;  // There was no room for these.
  __u64 faults, walked_faults;
  __u64 fault_limit;  // If it is set and that many have been walked, only sampled pages are.

  struct PythonLayout python;
  __u64 has_jit;  // Code without unwind rules is taken to keep a frame pointer.
  __u64 padding;
};
ABI_SIZE(Process, 256);

ABI_END
