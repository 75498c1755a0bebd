// Heaps as data: which functions open and close blocks, and with which arguments.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "bpf/abi.h"
#include "capture/events.h"

namespace mlbpf {

struct TracedFunction {
  std::string name;
  abi::Role role = abi::kAllocate;
  // Which argument holds each operand of abi::Probe, from 1. 0: none.
  int address = 0;
  int size = 0;
  int count = 0;
  int out = 0;
  int extra = 0;
  uint8_t flags = 0;
  uint8_t traits = 0;
  uint8_t char_size = 0;
  abi::OwnerChange owner_change = abi::kKeepOwner;
  uint8_t family = abi::kFamilyMalloc;
  uint64_t failure = 0;
  // It may throw or switch stacks, which a return trampoline would turn into a crash.
  bool may_leave = false;
  // It needs no probe where it only jumps to this function.
  std::string forwards_to;
  SystemCall call = SystemCall::kNone;
  bool glibc_chunks = false;
  // A guess at how often it is called, with 1 for malloc. It decides whose returns are worth more
  // probes, if those are cheaper.
  double calls = 0.02;
};

// Functions that differ only in their names.
std::vector<TracedFunction> Each(std::initializer_list<const char*> names, TracedFunction shape);
std::vector<TracedFunction> operator+(std::vector<TracedFunction> first,
                                      const std::vector<TracedFunction>& second);

struct Heap {
  std::string name;
  std::vector<TracedFunction> functions;
  std::string library;    // If set, only files of this name are searched.
  bool built_in = false;  // Its functions are those of the C library, or an allocator's stand-ins.
  std::string telltale;   // If set, only files that define this symbol are searched.
};

Heap MmapHeap();
Heap FdHeap();
// It only tells who made each of glibc's threads.
Heap ThreadHeap();

// glibc tells debuggers by this where a thread's descriptor has its state.
inline constexpr char kThreadStateField[] = "_thread_db_pthread_cancelhandling";

}  // namespace mlbpf
