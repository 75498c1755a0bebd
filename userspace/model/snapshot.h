// The one description of traced processes at one moment. Every output is made from it, whether it
// was just recorded or read from a history. It is not changed once the collector hands it over.
#pragma once

#include <compare>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "absl/time/time.h"
#include "model/block.h"
#include "model/growth.h"
#include "model/inventory.h"
#include "model/layout.h"
#include "model/memory_error.h"
#include "model/site.h"
#include "model/stats.h"
#include "model/workload.h"

namespace mlbpf {

enum class Coverage : uint8_t { kExact, kSinceAttach, kSampled, kCounters };

// Why a process is in a trace: as one of all, as a descendant, or because the user named it.
enum class ChosenBy : uint8_t { kNobody, kParent, kUser };

// The generation counts the programs that have had this pid during the trace, from 0. It means
// nothing in another trace; analysis/identity.h follows a process through several.
struct ProcessKey {
  int32_t pid = 0;
  uint32_t generation = 0;

  auto operator<=>(const ProcessKey&) const = default;
};

// Of the malloc heap, in requested sizes.
struct Totals {
  int64_t allocs = 0;
  int64_t frees = 0;
  int64_t allocated_bytes = 0;
  Amount live;
  int64_t peak_bytes = 0;
};

struct SuppressionUse {
  std::string rule;
  Amount amount;
};

// What a budget has spent on one process.
struct Overhead {
  uint64_t since_ns = 0;  // On the clock of Snapshot::monotonic_ns. 0 where there is no budget.
  int64_t traps = 0;
  int64_t cost_ns = 0;  // The traps times their measured cost.
  int64_t windows = 0;
};

// Anonymous memory in which a scan met no traced block. Stacks are left out, and so is what is
// known to be the allocator's.
struct UntracedMemory {
  int64_t heap_bytes = 0;  // Below the program break.
  int64_t mapping_bytes = 0;
  int64_t global_bytes = 0;
  int64_t shared_bytes = 0;
  int64_t swap_bytes = 0;  // Left unread.
};

inline constexpr char kGlibcAllocator[] = "glibc";

struct Process {
  ProcessKey key;
  std::string command;
  std::string exe;
  bool ended = false;          // It has exited, or gone on to run another program.
  bool out_of_memory = false;  // The kernel killed it for lack of memory.

  Coverage coverage = Coverage::kExact;
  std::string coverage_reason;  // Empty unless something limits the coverage.
  int64_t dropped_events = 0;
  std::vector<std::string> allocators;  // Such as "glibc" and "jemalloc".

  bool scanned = false;   // Sites of the malloc heap carry verdicts.
  std::string scan_note;  // Why they do not, or why they are uncertain.

  Overhead overhead;
  Totals totals;
  ProcessStats os;
  std::string cgroup;  // The path of one of Snapshot::cgroups, or empty.
  Growth growth;
  std::vector<HeapLayout> layouts;  // Only in snapshots that were made with single blocks.
  std::vector<Site> sites;
  std::vector<MemoryError> errors;
  std::vector<SuppressionUse> suppressions;

  // Live blocks of all heaps, by address. Absent where the snapshot keeps only sites.
  std::optional<std::vector<Block>> blocks;
  std::vector<FreedBlock> freed_blocks;                // With --keep-freed.
  std::map<uint64_t, std::string> descriptor_targets;  // What each block of the fd heap refers to.

  uint64_t start_ns = 0;          // Since the boot. 0 if it is not known.
  uint64_t counted_since_ns = 0;  // When the counts of its sites last began from zero.
  ChosenBy chosen_by = ChosenBy::kNobody;
  bool trace_failed = false;               // coverage_reason says why.
  bool scan_failed = false;                // scan_note says why.
  std::optional<UntracedMemory> untraced;  // Absent where no scan has measured it.
  std::string runtime_memory;  // Such as "the Java heap", if its runtime has a heap of its own.
  std::string blind_spot;      // What is known to hide its leaks, and how to turn that off.
  std::optional<Inventory> inventory;  // Absent where no walk was made.
  Workload workload;
  std::string runtime;            // One of model/runtime.h, or empty.
  std::string runtime_note;       // Why the frames of its runtime have no names, and what to do.
  int64_t placed_gain_bytes = 0;  // What os.placed_used_bytes has gained since its probes went on.

  // The kernel's heap is listed as a process of its own.
  bool is_kernel() const { return key.pid == 0; }
  // Its inventory is all that is known of its blocks.
  bool is_inspected() const { return inventory && !inventory->beside_probes; }
  // A walk under a budget has judged its blocks.
  bool has_budgeted_walk() const { return inventory && inventory->by_budget && inventory->scanned; }
  // Outside its arenas, glibc maps only large blocks, and unmaps each when it is freed.
  bool uses_only_glibc() const {
    return allocators.size() == 1 && allocators[0] == kGlibcAllocator;
  }
  // What the malloc heap holds, or for the kernel its own.
  Amount held() const {
    Amount sum = totals.live;
    for (size_t i = 0; is_kernel() && i < sites.size(); ++i) sum += sites[i].live;
    return sum;
  }

  const Site& site(SiteId id) const { return sites[static_cast<size_t>(id)]; }
  Site& site(SiteId id) { return sites[static_cast<size_t>(id)]; }
};

// Which of an agent's snapshots this was.
struct Origin {
  uint64_t capture = 0;  // Differs at each start of the agent.
  int64_t number = 0;
  int64_t missed = 0;  // Those just before it that had left the agent's buffer unpulled.
};

struct Snapshot {
  int64_t number = 0;  // From 1 within a history.
  std::string name;    // Empty unless a user named it.
  absl::Time time;
  uint64_t monotonic_ns = 0;
  std::vector<Process> processes;
  std::vector<Cgroup> cgroups;  // Those of the processes, each once.
  Machine machine;
  std::optional<Origin> origin;

  // Snapshots from release 0.1.0 have neither of these two.
  std::string boot_id;
  uint64_t trace_id = 0;  // Differs at each start of mlbpf.
  bool of_whole_machine = false;
  std::string failure;  // A part of the trace that the user asked for and that could not be done.
  std::string host;     // The machine's name. Empty if it is not known.
};

}  // namespace mlbpf
