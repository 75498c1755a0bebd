// The slab objects and pages that the kernel has taken since the start, on the whole machine.
#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "model/block.h"
#include "probes/bpf_support.h"
#include "probes/options.h"

struct kernel_heap_bpf;

namespace mlbpf {

struct KernelSite {
  uint64_t caller = 0;          // Of the slab allocator; 0 for pages.
  std::vector<uint64_t> trace;  // From within the tracepoint; empty if it could not be stored.
  bool truncated = false;
  int64_t allocs = 0;
  int64_t allocated_bytes = 0;
  int64_t unseen_frees = 0;
  std::map<std::string, Amount> caches;                        // Its live blocks.
  std::map<std::pair<std::string, uint32_t>, int64_t> makers;  // Live bytes by command and pid.
};

struct KernelReading {
  std::vector<KernelSite> sites;
  int64_t skipped_allocs = 0;
  int64_t skipped_frees = 0;
  int64_t dropped = 0;  // For lack of room.
};

class KernelProbes {
 public:
  static absl::StatusOr<std::unique_ptr<KernelProbes>> Start(const ProbeOptions& options);
  ~KernelProbes();

  absl::StatusOr<KernelReading> Read() const;

 private:
  KernelProbes();

  absl::StatusOr<std::map<uint64_t, std::string>> CacheNames() const;
  void CountSkips(KernelReading& reading) const;

  Skeleton<kernel_heap_bpf> skeleton_;
};

}  // namespace mlbpf
