// The address ranges that a program has mapped, kept from its mmap, munmap, mremap and sbrk calls.
//
// A call is reported when it returns, so one thread's munmap can arrive after another's mmap that
// was given the same pages. A release therefore touches only what existed when it was entered.
#pragma once

#include <cstdint>
#include <map>
#include <vector>

#include "base/address_range.h"
#include "heaps/site_counts.h"
#include "probes/events.h"

namespace mlbpf {

enum class MappingOwner {
  kProgram,
  kAllocator,
  kRuntime,  // The C library for itself, as for thread stacks.
};

class MappingLedger {
 public:
  MappingLedger(HeapId heap, int word_size);

  void Apply(const FinishedCall& call, MappingOwner mapper);

  // The program's own, by address. Mappings are whole pages.
  std::vector<RawBlock> Blocks() const;
  std::vector<RawSite> Sites() const { return counts_.Sites(); }
  // By address, with neighbours joined.
  std::vector<AddressRange> AllocatorMemory() const;

 private:
  struct Mapping {
    RawBlock block;
    MappingOwner mapper{};
  };

  void Map(AddressRange range, const FinishedCall& call, MappingOwner mapper);
  void Unmap(AddressRange range, const FinishedCall& call, uint64_t born_by_ns);

  HeapId heap_;
  uint64_t word_mask_;
  std::map<uint64_t, Mapping> mappings_;  // By start. No two overlap.
  SiteCounts counts_;
};

}  // namespace mlbpf
