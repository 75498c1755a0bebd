// Where a search for pointers starts, and which memory it must read.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "base/address_range.h"
#include "model/snapshot.h"

namespace mlbpf {

// A chain of pointers starts from the earliest kind that it can: that one tells a reader most.
enum class RootKind : uint8_t {
  kGlobal,
  kThreadLocal,
  kMapping,
  kKernel,
  kStack,
  kRegister,
  kUntrackedHeap,
  kAllocator,
  kNone,  // Only the blocks in it count.
};

// The blocks in a region are never roots themselves.
struct Region {
  AddressRange range;
  RootKind kind = RootKind::kNone;
  std::string name;
  bool holds_arena = false;
  bool holds_code = false;
  // Where its pages count that have no block in them. Null: they are accounted for.
  int64_t UntracedMemory::*counts_as = nullptr;
};

// Words that are kept outside memory, as in registers.
struct HeldWords {
  RootKind kind = RootKind::kRegister;
  std::string name;
  std::vector<uint64_t> words;
};

struct Roots {
  std::vector<Region> regions;  // Ascending, disjoint and aligned to words.
  std::vector<HeldWords> held;
  std::vector<AddressRange> constants;  // Read-only parts of files, where vtables lie. Ascending.
};

}  // namespace mlbpf
