// Gives the live blocks of a process their verdicts, without stopping it or writing to it.
//
//   LiveTarget target(pid, registers, {});
//   ScanForLeaks(target, {.drain = ...}, blocks, process);
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "allocators/allocator.h"
#include "base/address_range.h"
#include "base/status.h"
#include "model/block.h"
#include "model/snapshot.h"
#include "scan/memory_pass.h"
#include "scan/thread_stacks.h"
#include "target/target.h"

namespace mlbpf {

struct ScanRequest {
  int word_size = 8;
  // False after a late attach, a fork or a dropped event: untracked heap is then a root.
  bool every_block_known = false;
  // Nothing runs any more, so one pass is enough.
  bool exiting = false;
  // What the allocator mapped for itself, in any order. Its part of the brk heap belongs here too.
  std::vector<AddressRange> allocator_memory;
  // The globals of an allocator whose pointers lead to the headers of its chunks.
  std::vector<AddressRange> arena_data;
  // Blocks that the allocator's library made for itself.
  std::vector<SiteId> allocator_sites;
  std::vector<HeldBy> held_by;  // By site.
  Allocator::RecordFinder find_records = nullptr;
  bool uses_timers = false;
  bool hides_sites = false;  // A size filter leaves some blocks without their sites.
  // Where the descriptor of one of glibc's threads has its state, or 0.
  uint64_t thread_state_offset = 0;
  // The malloc heap's live blocks as they are now, by address. A block stayed allocated if its
  // address and born_ns are the same. Those that the first pass found reachable may be left out.
  // Not called under `exiting`.
  std::function<absl::StatusOr<std::vector<Block>>()> drain;
  // Called before the fifth pass, if there is one. May be null.
  std::function<void()> after_probed_passes;
  // "g_cache+8 in /usr/bin/billing", or empty. May be null.
  std::function<std::string(uint64_t address)> name_global;
  // Find a chain of pointers to each reachable site.
  bool explain = false;
  // Bytes read in the current pass. May be null.
  std::function<void(uint64_t done, uint64_t total)> progress;
  // The program can ask for a block's usable size, so it may keep pointers past the requested one.
  bool uses_spare_bytes = false;
  // Gives the memory of a pass without the pointers that lie in free memory. May be null.
  std::function<std::shared_ptr<MemoryReader>(std::shared_ptr<TargetMemory>)> without_free_memory;
};

// `blocks` are the malloc heap's, by address. This sets their verdicts, the verdicts, owned losses
// and chains of the sites, and Process::scanned. A scan that proves nothing sets only scan_note and
// scan_failed. The result is the threads that have ended and were not joined.
std::vector<ThreadStack> ScanForLeaks(Target& target, const ScanRequest& request,
                                      std::vector<Block>& blocks, Process& process);

}  // namespace mlbpf
