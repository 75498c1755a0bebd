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
