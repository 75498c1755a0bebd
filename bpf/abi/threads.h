// A running thread's registers, which are roots of a scan.
#pragma once

#include "bpf/abi/basics.h"

ABI_BEGIN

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
  __u8 policy;
  __u8 out_of_memory;
  __u32 vector_bytes;
  __u64 context_switches;
  __s64 system_call;  // Negative if it entered the kernel in another way.
  __u64 code_segment;
  __u64 pc;  // Only on x86.
  __u64 stack_pointer;
  __u64 tls_base;
  __u64 gs_base;
  __u64 gs_descriptor;  // Where a 32-bit thread has its TLS base.
  __u64 signal_stack;
  __u64 signal_stack_size;
  __u64 registers[kGeneralRegisters];
  __u8 vectors[kVectorBytes];
};

ABI_END
