// The allocators that mlbpf knows, as data: how each is recognised, and which functions it has.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "allocators/heap_walker.h"
#include "allocators/traced_function.h"
#include "base/address_range.h"
#include "target/code_map.h"
#include "target/memory_reader.h"

namespace mlbpf {

struct Allocator {
  // Gives the records of the allocator that begin at `page`, whose first word is known.
  using RecordFinder = AddressRange (*)(MemoryReader& memory, uint64_t page, uint64_t first_word,
                                        int word_size);

  std::string name;
  // A file that defines a symbol of each group is this allocator. A linker may drop any function
  // that the program does not use.
  std::vector<std::vector<std::string>> signature;
  std::vector<TracedFunction> functions;
  // The functions of the C library that it may serve by itself, beside the standard ones.
  std::vector<TracedFunction> libc_overrides;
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
  // Its blocks lie in chunks with glibc's headers. That is the one layout in which overflows can be
  // seen, and its pointers to free chunks seem to lead into the blocks before them.
  bool glibc_chunks = false;
  bool is_generic = false;  // It is known only by having a malloc and a free.
  // A static executable that has this symbol holds this allocator, whichever it holds besides.
  std::string internal_symbol;
  // A program that calls one of these may use the bytes of a block that it did not ask for.
  std::vector<std::string> size_functions;

  // These two find memory that is the allocator's own, and so is no root. Each may be null.
  RecordFinder find_records = nullptr;
  std::vector<AddressRange> (*find_donated_memory)(const CodeMap& modules) = nullptr;
  // Looks for its records in memory, and gives null if there are none. It is null itself for an
  // allocator that mlbpf cannot walk.
  std::unique_ptr<HeapWalker> (*find_walker)(HeapMemory& memory) = nullptr;
};

// In the order in which a file is tried: the replacements for glibc also define glibc's names.
const std::vector<Allocator>& Allocators();

// `name` must be that of one of them.
const Allocator& AllocatorNamed(const std::string& name);

// The file must have been asked for the signature's symbols, each with `prefix` before it.
bool HasSignature(const ObjectFile& file, const Allocator& allocator, const std::string& prefix,
                  bool must_be_global);
// Whether the file is a library that holds nothing but the allocator.
bool IsOwnLibrary(const ObjectFile& file, const Allocator& allocator);

}  // namespace mlbpf
