// The allocators that mlbpf knows, as data: how each is recognised, and which functions it has.
#pragma once

#include <string>
#include <vector>

#include "capture/heap_table.h"

namespace mlbpf {

struct Allocator {
  std::string name;
  // A file that defines a symbol of each group is this allocator. A linker may drop any function
  // that the program does not use.
  std::vector<std::vector<std::string>> signature;
  std::vector<TracedFunction> functions;
  // The functions of the C library that it may serve by itself, beside the standard ones.
  std::vector<TracedFunction> stand_ins;
  // How the names of the functions that map its memory end. They also run outside any traced call.
  std::vector<std::string> mappers;
  // Variables through which its functions jump. At first they point to functions of its own.
  std::vector<std::string> hooks;
  // Part of the name of a library that holds nothing else. The C libraries have none.
  std::string library;
  bool prefixable = false;  // A build may put a prefix before every name.
  // It is often compiled together with its callers, which may then have its code inlined.
  bool may_be_inlined = false;
  // Its internal callers enter behind the jump that each public function starts with.
  bool follow_jump = false;
  // It passes blocks to its own free that the program has freed already.
  bool frees_again = false;
  bool glibc_chunks = false;  // The one layout in which overflows can be seen.
};

inline constexpr char kCustomAllocator[] = "custom";

// In the order in which a file is tried: the stand-ins for glibc also define glibc's names.
const std::vector<Allocator>& Allocators();

// Any allocator may have these.
std::vector<TracedFunction> StandardFunctions();

// Every operator new and delete, for a word size of 4 or 8. Those of the C++ runtime only wrap
// malloc and free; an allocator's may do the work themselves.
std::vector<TracedFunction> CxxOperators(int word_size, bool only_wrap);

}  // namespace mlbpf
