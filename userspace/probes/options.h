// What a trace records, and within which limits.
#pragma once

#include <cstdint>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "probes/heap_spec.h"
#include "probes/links.h"

namespace mlbpf {

enum class Unwind { kDwarf, kFramePointers, kUserSpace };

inline constexpr int kMaxStackDepth = abi::kMaxFrames;
inline constexpr uint32_t kMaxBlocks = 32'000'000;
inline constexpr uint32_t kMaxSites = 1 << 24;
inline constexpr int kMaxResources = 32;

// Whose page faults are recorded: nobody's, those of the processes that a budget picks, or all.
enum class Faults { kNone, kPicked, kAll };

// The most that each table holds. Past that, events are dropped and counted.
struct TableSizes {
  uint32_t processes = abi::kMaxProcesses;
  uint32_t probes = 16384;
  uint32_t threads = 32768;
  uint32_t row_pages = 32768;     // Of 4 KiB each.
  uint32_t ring_bytes = 4 << 20;  // A power of two.
  uint32_t cache = 32768;  // A power of two: unwind rules, half as many sets of recent frees.
  size_t queued_bytes = 256 << 20;
  size_t stacks = SIZE_MAX;
};

struct ProbeOptions {
  Unwind unwind = Unwind::kDwarf;
  int depth = 128;
  // Blocks of the malloc heap outside this range are not counted.
  uint64_t min_size = 0;
  uint64_t max_size = UINT64_MAX;
  uint32_t max_blocks = kMaxBlocks;
  // Takes a shard's memory at once. A block then costs a quarter less than if it is allocated
  // alone.
  bool reserves_blocks = false;
  uint32_t max_sites = 262'144;
  TableSizes sizes;
  // How many bytes may ever pass through the ring. libbpf and some kernels stall for good when a
  // position of 32 bits wraps.
  uint64_t ring_lifetime = sizeof(long) == 4 ? 0xf0000000 : UINT64_MAX;

  std::vector<HeapSpec> heaps;  // Besides malloc. Their ids count from 1.
  std::string object;           // If set, only this file's allocator is probed.
  std::string symbols_prefix;   // If set, only an allocator whose names start so.

  bool probes_heaps = true;  // Otherwise only the loader is, so that stacks can be walked.
  bool checks_overflows = false;
  std::string watched_site;  // A function. It needs `checks_overflows`.
  bool watches_word = false;
  Faults faults = Faults::kNone;
  std::set<std::string> machine_heaps;  // Those that belong to no process, by name.

  bool holds_execs = false;  // Every traced process stops at each exec, as under `run`.
  // Files are probed for every process on the machine at once. Only --all-pids --exact sets this.
  bool for_everyone = false;

  // Unless set, a self-test decides.
  std::optional<LinkMethod> link_method;
  std::optional<bool> return_trampolines;  // Otherwise functions get probes on their return sites.
};

}  // namespace mlbpf
