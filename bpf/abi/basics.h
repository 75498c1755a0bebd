// The processor, and the sizes that several parts of the wire depend on.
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
#define ABI_BEGIN namespace mlbpf::abi {
#define ABI_END }
#define ABI_SIZE(type, size) static_assert(sizeof(struct type) == (size))
#else
#define ABI_BEGIN
#define ABI_END
#define ABI_SIZE(type, size) _Static_assert(sizeof(struct type) == (size), #type)
#endif

ABI_BEGIN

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

struct EventHeader {
  __u32 kind;
  __u32 process;
};

enum UnwindMode { kUnwindTables, kUnwindFramePointers, kUnwindInUserSpace };

ABI_END
