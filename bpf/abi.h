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

#include "bpf/abi/events.h"
#include "bpf/abi/guards.h"
#include "bpf/abi/kernel_heap.h"
#include "bpf/abi/lifecycle.h"
#include "bpf/abi/probes.h"
#include "bpf/abi/python.h"
#include "bpf/abi/records.h"
#include "bpf/abi/threads.h"
#include "bpf/abi/unwinding.h"
#include "bpf/abi/watchpoints.h"
