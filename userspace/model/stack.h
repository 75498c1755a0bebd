// Call stacks. They are immutable and shared, so snapshots of one trace hold each only once.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

namespace mlbpf {

struct Module {
  std::string path;      // As the target saw it.
  std::string build_id;  // Lower-case hex; empty if the file has none.
};

// An empty name and line 0 mean unknown.
struct Location {
  std::string function;
  std::string file;
  uint32_t line = 0;
  // valgrind's rules need these two, and no history stores them.
  std::string symbol;  // As the symbol table has the function, if that differs.
  std::string callee;  // Of the innermost: the allocator's function that it is seen to call.

  bool operator==(const Location& other) const {
    return function == other.function && file == other.file && line == other.line;
  }
};

struct Frame {
  std::shared_ptr<const Module> module;  // Null for code that belongs to no file.
  uint64_t offset = 0;                   // The return address, as an ELF virtual address.
  // Innermost first; all but the last were inlined. Empty if the frame has no name.
  std::vector<Location> locations;
  // Such as "python", for a frame of an interpreter or a JIT. That has one location, and no
  // address.
  std::string runtime;
};

struct Stack {
  std::vector<std::shared_ptr<const Frame>>
      frames;  // Innermost first, from the allocator's caller.
  bool truncated = false;
};

using StackRef = std::shared_ptr<const Stack>;

}  // namespace mlbpf
