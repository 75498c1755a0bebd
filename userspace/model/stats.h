// What the kernel says about a process, its cgroup and the machine. Reading these costs a target
// nothing. Each struct has a table of its fields, so that code that stores, prints or subtracts
// them is a loop:
//
//   for (const auto& [name, member] : kProcessFields) json[name] = stats.*member;
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "model/growth.h"

namespace mlbpf {

// Names and order are part of the JSON report and of the history's format: only append.
template <typename Stats>
struct Field {
  const char* name;
  int64_t Stats::*member;
};

struct ProcessStats {
  int64_t vm_bytes = 0;
  int64_t rss_bytes = 0;
  int64_t anon_bytes = 0;
  int64_t threads = 0;
  int64_t fds = 0;
  int64_t pss_bytes = 0;
  int64_t private_bytes = 0;
  int64_t swap_bytes = 0;
  int64_t shared_bytes = 0;  // Shared memory, memfd and tmpfs files that it maps or holds open.

  // The kernel keeps the first two. The others are the highest at any snapshot.
  int64_t peak_vm_bytes = 0;
  int64_t peak_rss_bytes = 0;
  int64_t peak_pss_bytes = 0;
  int64_t peak_private_bytes = 0;
  int64_t peak_anon_bytes = 0;
  int64_t peak_swap_bytes = 0;

  // Each kind of segment: its size, and its anonymous pages in memory or in swap.
  int64_t heap_bytes = 0;  // The brk heap and glibc's arenas.
  int64_t heap_used_bytes = 0;
  int64_t stack_bytes = 0;  // Of all threads, and of ended ones that were never joined.
  int64_t stack_used_bytes = 0;
  int64_t mapping_bytes = 0;  // All other accessible mappings.
  int64_t mapping_used_bytes = 0;
  int64_t stacks = 0;
  int64_t mappings = 0;
  // The part of mapping_used_bytes that lies at addresses of the program's own choice, as the
  // heaps of Go, V8 and the JVM do.
  int64_t placed_used_bytes = 0;

  bool operator==(const ProcessStats&) const = default;
};

inline constexpr Field<ProcessStats> kProcessFields[] = {
    {"vm_bytes", &ProcessStats::vm_bytes},
    {"rss_bytes", &ProcessStats::rss_bytes},
    {"anon_bytes", &ProcessStats::anon_bytes},
    {"threads", &ProcessStats::threads},
    {"fds", &ProcessStats::fds},
    {"pss_bytes", &ProcessStats::pss_bytes},
    {"private_bytes", &ProcessStats::private_bytes},
    {"swap_bytes", &ProcessStats::swap_bytes},
    {"shared_bytes", &ProcessStats::shared_bytes},
    {"peak_vm_bytes", &ProcessStats::peak_vm_bytes},
    {"peak_rss_bytes", &ProcessStats::peak_rss_bytes},
    {"peak_pss_bytes", &ProcessStats::peak_pss_bytes},
    {"peak_private_bytes", &ProcessStats::peak_private_bytes},
    {"peak_anon_bytes", &ProcessStats::peak_anon_bytes},
    {"peak_swap_bytes", &ProcessStats::peak_swap_bytes},
    {"heap_bytes", &ProcessStats::heap_bytes},
    {"heap_used_bytes", &ProcessStats::heap_used_bytes},
    {"stack_bytes", &ProcessStats::stack_bytes},
    {"stack_used_bytes", &ProcessStats::stack_used_bytes},
    {"mapping_bytes", &ProcessStats::mapping_bytes},
    {"mapping_used_bytes", &ProcessStats::mapping_used_bytes},
    {"stacks", &ProcessStats::stacks},
    {"mappings", &ProcessStats::mappings},
    {"placed_used_bytes", &ProcessStats::placed_used_bytes},
};

struct CgroupStats {
  int64_t usage_bytes = 0;
  // Of this cgroup or the ancestor that has the least room. Both are 0 where none has a limit.
  int64_t limit_bytes = 0;
  int64_t available_bytes = 0;  // Counts page cache and slab that the kernel would give up.
  int64_t anon_bytes = 0;
  int64_t file_bytes = 0;
  int64_t shmem_bytes = 0;
  int64_t kernel_bytes = 0;
  // Only cgroup v2 tells these apart.
  int64_t slab_reclaimable_bytes = 0;
  int64_t slab_unreclaimable_bytes = 0;
  int64_t kernel_stack_bytes = 0;
  int64_t page_table_bytes = 0;
  int64_t socket_bytes = 0;

  bool operator==(const CgroupStats&) const = default;
};

inline constexpr Field<CgroupStats> kCgroupFields[] = {
    {"usage_bytes", &CgroupStats::usage_bytes},
    {"limit_bytes", &CgroupStats::limit_bytes},
    {"available_bytes", &CgroupStats::available_bytes},
    {"anon_bytes", &CgroupStats::anon_bytes},
    {"file_bytes", &CgroupStats::file_bytes},
    {"shmem_bytes", &CgroupStats::shmem_bytes},
    {"kernel_bytes", &CgroupStats::kernel_bytes},
    {"slab_reclaimable_bytes", &CgroupStats::slab_reclaimable_bytes},
    {"slab_unreclaimable_bytes", &CgroupStats::slab_unreclaimable_bytes},
    {"kernel_stack_bytes", &CgroupStats::kernel_stack_bytes},
    {"page_table_bytes", &CgroupStats::page_table_bytes},
    {"socket_bytes", &CgroupStats::socket_bytes},
};

struct Cgroup {
  std::string path;  // Such as "/system.slice/billing.service".
  CgroupStats stats;

  bool operator==(const Cgroup&) const = default;
};

struct MachineStats {
  int64_t total_bytes = 0;
  int64_t free_bytes = 0;
  int64_t available_bytes = 0;
  int64_t cached_bytes = 0;
  int64_t anon_bytes = 0;
  int64_t shmem_bytes = 0;
  int64_t swap_total_bytes = 0;
  int64_t swap_free_bytes = 0;
  int64_t slab_reclaimable_bytes = 0;
  int64_t slab_unreclaimable_bytes = 0;
  int64_t kernel_stack_bytes = 0;
  int64_t page_table_bytes = 0;
  int64_t vmalloc_bytes = 0;
  int64_t committed_bytes = 0;

  bool operator==(const MachineStats&) const = default;
};

inline constexpr Field<MachineStats> kMachineFields[] = {
    {"total_bytes", &MachineStats::total_bytes},
    {"free_bytes", &MachineStats::free_bytes},
    {"available_bytes", &MachineStats::available_bytes},
    {"cached_bytes", &MachineStats::cached_bytes},
    {"anon_bytes", &MachineStats::anon_bytes},
    {"shmem_bytes", &MachineStats::shmem_bytes},
    {"swap_total_bytes", &MachineStats::swap_total_bytes},
    {"swap_free_bytes", &MachineStats::swap_free_bytes},
    {"slab_reclaimable_bytes", &MachineStats::slab_reclaimable_bytes},
    {"slab_unreclaimable_bytes", &MachineStats::slab_unreclaimable_bytes},
    {"kernel_stack_bytes", &MachineStats::kernel_stack_bytes},
    {"page_table_bytes", &MachineStats::page_table_bytes},
    {"vmalloc_bytes", &MachineStats::vmalloc_bytes},
    {"committed_bytes", &MachineStats::committed_bytes},
};

struct SlabCache {
  std::string name;
  int64_t objects = 0;  // In use.
  int64_t bytes = 0;    // Of its pages.

  bool operator==(const SlabCache&) const = default;
};

struct Machine {
  MachineStats stats;
  std::vector<SlabCache> slabs;  // Those that hold memory, largest first. Only root can read them.
  Growth growth;                 // Of what no process shows: kernel slab and tmpfs files.

  bool operator==(const Machine&) const = default;
};

}  // namespace mlbpf
