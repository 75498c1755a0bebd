// Heaps and allocators as data: which functions open and close blocks, and with which arguments.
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

struct Heap {
  std::string name;
  std::vector<TracedFunction> functions;
  std::string library;    // If set, only files of this name are searched.
  bool built_in = false;  // Its functions are those of the C library, or an allocator's stand-ins.
};

struct Allocator {
  std::string name;
  // A file that defines all of these is this allocator.
  std::vector<std::string> signature;
  std::vector<TracedFunction> functions;
  // How the names of the functions that map its memory end. They also run outside any traced call.
  std::vector<std::string> mappers;
  // Variables through which its functions jump. At first they point to functions of its own.
  std::vector<std::string> hooks;
  bool is_library = false;  // Its file, unless that is the executable, holds nothing else.
  bool prefixable = false;  // A build may put a prefix before every name.
  // Its internal callers enter behind the jump that each public function starts with.
  bool follow_jump = false;
  // It passes blocks to its own free that the program has freed already.
  bool frees_again = false;
  bool glibc_chunks = false;  // The one layout in which overflows can be seen.
};

// In the order in which a file is tried: the stand-ins for glibc also define glibc's names.
const std::vector<Allocator>& Allocators();

// Every operator new and delete, for a word size of 4 or 8. Those of the C++ runtime only wrap
// malloc and free; an allocator's may do the work themselves.
std::vector<TracedFunction> CxxOperators(int word_size, bool only_wrap);

Heap MmapHeap();
Heap FdHeap();

}  // namespace mlbpf
