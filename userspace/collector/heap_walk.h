// The inventory of a process that is also traced.
#pragma once

#include <cstdint>
#include <optional>

#include "collector/heap_read_job.h"
#include "inventory/inspection.h"
#include "scan/leak_scan.h"
#include "target/live_target.h"

namespace mlbpf {

class HeapWalk {
 public:
  // Walks the heap if the job asks for that, or if it may be fragmented. The job's blocks have been
  // read.
  explicit HeapWalk(HeapReadJob& job);

  // Lets the job's scan pass over free memory. This object must outlive the scan.
  void PrepareScan(ScanRequest& request);
  // Gives the job's process its inventory.
  void Finish();

 private:
  void LinkSites();

  HeapReadJob& job_;
  std::optional<LiveTarget> target_;
  std::optional<Inspection> inspection_;
  HeapWalkers python_;
};

// Half of what is available on the machine, and in mlbpf's own cgroup.
int64_t SpareMemory();

}  // namespace mlbpf
