// What the kernel says about a process, its cgroup and the machine. Reading these costs a target
// nothing. Each struct has a table of its fields, so that code that stores, prints or subtracts
// them is a loop:
//
//   for (const auto& [name, member] : kProcessFields) json[name] = figures.*member;
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "model/growth.h"

namespace mlbpf {

// Names and order are part of the JSON report and of the history's format: only append.
template <typename Figures>
struct Field {
  const char* name;
  int64_t Figures::*member;
};

struct ProcessFigures {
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

  bool operator==(const ProcessFigures&) const = default;
};

inline constexpr Field<ProcessFigures> kProcessFields[] = {
    {"vm_bytes", &ProcessFigures::vm_bytes},
    {"rss_bytes", &ProcessFigures::rss_bytes},
    {"anon_bytes", &ProcessFigures::anon_bytes},
    {"threads", &ProcessFigures::threads},
    {"fds", &ProcessFigures::fds},
    {"pss_bytes", &ProcessFigures::pss_bytes},
    {"private_bytes", &ProcessFigures::private_bytes},
    {"swap_bytes", &ProcessFigures::swap_bytes},
    {"shared_bytes", &ProcessFigures::shared_bytes},
    {"peak_vm_bytes", &ProcessFigures::peak_vm_bytes},
    {"peak_rss_bytes", &ProcessFigures::peak_rss_bytes},
    {"peak_pss_bytes", &ProcessFigures::peak_pss_bytes},
    {"peak_private_bytes", &ProcessFigures::peak_private_bytes},
    {"peak_anon_bytes", &ProcessFigures::peak_anon_bytes},
    {"peak_swap_bytes", &ProcessFigures::peak_swap_bytes},
    {"heap_bytes", &ProcessFigures::heap_bytes},
    {"heap_used_bytes", &ProcessFigures::heap_used_bytes},
    {"stack_bytes", &ProcessFigures::stack_bytes},
    {"stack_used_bytes", &ProcessFigures::stack_used_bytes},
    {"mapping_bytes", &ProcessFigures::mapping_bytes},
    {"mapping_used_bytes", &ProcessFigures::mapping_used_bytes},
    {"stacks", &ProcessFigures::stacks},
    {"mappings", &ProcessFigures::mappings},
};

struct CgroupFigures {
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

  bool operator==(const CgroupFigures&) const = default;
};

inline constexpr Field<CgroupFigures> kCgroupFields[] = {
    {"usage_bytes", &CgroupFigures::usage_bytes},
    {"limit_bytes", &CgroupFigures::limit_bytes},
    {"available_bytes", &CgroupFigures::available_bytes},
    {"anon_bytes", &CgroupFigures::anon_bytes},
    {"file_bytes", &CgroupFigures::file_bytes},
    {"shmem_bytes", &CgroupFigures::shmem_bytes},
    {"kernel_bytes", &CgroupFigures::kernel_bytes},
    {"slab_reclaimable_bytes", &CgroupFigures::slab_reclaimable_bytes},
    {"slab_unreclaimable_bytes", &CgroupFigures::slab_unreclaimable_bytes},
    {"kernel_stack_bytes", &CgroupFigures::kernel_stack_bytes},
    {"page_table_bytes", &CgroupFigures::page_table_bytes},
    {"socket_bytes", &CgroupFigures::socket_bytes},
};

struct Cgroup {
  std::string path;  // Such as "/system.slice/billing.service".
  CgroupFigures figures;

  bool operator==(const Cgroup&) const = default;
};

struct MachineFigures {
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

  bool operator==(const MachineFigures&) const = default;
};

inline constexpr Field<MachineFigures> kMachineFields[] = {
    {"total_bytes", &MachineFigures::total_bytes},
    {"free_bytes", &MachineFigures::free_bytes},
    {"available_bytes", &MachineFigures::available_bytes},
    {"cached_bytes", &MachineFigures::cached_bytes},
    {"anon_bytes", &MachineFigures::anon_bytes},
    {"shmem_bytes", &MachineFigures::shmem_bytes},
    {"swap_total_bytes", &MachineFigures::swap_total_bytes},
    {"swap_free_bytes", &MachineFigures::swap_free_bytes},
    {"slab_reclaimable_bytes", &MachineFigures::slab_reclaimable_bytes},
    {"slab_unreclaimable_bytes", &MachineFigures::slab_unreclaimable_bytes},
    {"kernel_stack_bytes", &MachineFigures::kernel_stack_bytes},
    {"page_table_bytes", &MachineFigures::page_table_bytes},
    {"vmalloc_bytes", &MachineFigures::vmalloc_bytes},
    {"committed_bytes", &MachineFigures::committed_bytes},
};

struct SlabCache {
  std::string name;
  int64_t objects = 0;  // In use.
  int64_t bytes = 0;    // Of its pages.

  bool operator==(const SlabCache&) const = default;
};

struct Machine {
  MachineFigures figures;
  std::vector<SlabCache> slabs;  // Those that hold memory, largest first. Only root can read them.
  Growth growth;                 // Of what no process shows: kernel slab and tmpfs files.

  bool operator==(const Machine&) const = default;
};

}  // namespace mlbpf
