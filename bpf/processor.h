// What differs between processors: where the registers are, and how a program may loop.
#pragma once

#include "bpf/abi.h"

// The context is the kernel's pt_regs. libbpf's macros misread that of 32-bit MIPS.
static __always_inline __u64 saved_register(const void* context, int index) {
#if ABI_MIPS == 32
  return ((const volatile __u32*)context)[index == kRegPc ? 45 : 8 + index];
#elif ABI_MIPS == 64
  return ((const volatile __u64*)context)[index == kRegPc ? 37 : index];
#else
  return ((const volatile __u64*)context)[index];
#endif
}

// MIPS kernels interpret these programs, and the interpreter takes no callbacks. There a loop is a
// real one, each turn of which the verifier follows, so it must be short.
#ifdef ABI_MIPS
#define REPEAT(count, step, context) \
  _Pragma("nounroll") for (__u32 turn = 0; turn < (count); ++turn) if (step(turn, context)) break
#define LONG_OR_SHORT(with_callbacks, without) (without)
#else
#define REPEAT(count, step, context) bpf_loop(count, step, context, 0)
#define LONG_OR_SHORT(with_callbacks, without) (with_callbacks)
#endif

#ifdef ABI_X86
// Whether a conditional jump would be taken.
static __always_inline bool meets_condition(__u64 flags, __u64 condition) {
  if (condition == kAlways) return true;
  const __u64 carry = flags & 1, parity = flags >> 2 & 1, zero = flags >> 6 & 1;
  const __u64 sign = flags >> 7 & 1, overflow = flags >> 11 & 1, less = sign ^ overflow;
  const __u64 met = overflow | carry << 1 | zero << 2 | (carry | zero) << 3 | sign << 4 |
                    parity << 5 | less << 6 | (less | zero) << 7;
  return (met >> (condition >> 1 & 7) ^ condition) & 1;
}
#endif
