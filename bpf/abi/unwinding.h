// Where code lies, and the rules that lead from a frame to its caller.
#pragma once

#include "bpf/abi/basics.h"

ABI_BEGIN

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

// kChain follows the frame pointer, which may lead to another stack unless `cfa` limits its reach.
enum Rule { kCut, kOutermost, kFromSp, kFromFp, kRealigned, kPlt, kSignal, kChain };

enum { kLargestJitFrame = 64 << 10 };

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

ABI_END
