// The interface of every heap: malloc, mappings, descriptors, resources, threads' stacks, pages and
// the kernel's. A heap turns the probes' events into sites and errors.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "base/status.h"
#include "heaps/code_classifier.h"
#include "heaps/site_aggregator.h"
#include "heaps/stack_table.h"
#include "model/block.h"
#include "model/snapshot.h"
#include "probes/events.h"
#include "probes/heap_spec.h"
#include "probes/options.h"
#include "probes/probe_engine.h"
#include "probes/probed_process.h"
#include "proc/process_dir.h"
#include "scan/leak_scan.h"
#include "scan/thread_stacks.h"

namespace mlbpf {

// What the heaps of one program share. All of it outlives them.
struct HeapContext {
  ProbeEngine& engine;
  const ProbedProcess& process;
  StackTable& stacks;
  const CodeClassifier& code;
  std::function<void(const BadRelease&)> report;  // It takes the errors that a heap finds itself.
};

// One heap of one program. Only the collector's thread uses it. Each step is optional.
class Heap {
 public:
  virtual ~Heap() = default;

  // Takes every call that the probes hand over, also those of other heaps.
  virtual void OnCall(const FinishedCall&) {}
  // Reports the errors that it has held back until `now_ns`.
  virtual void ReportDueErrors(uint64_t /*now_ns*/) {}
  // It is called about once a second.
  virtual void OnTick() {}
  // Tells whether a release that looks wrong may well be right. It is asked about every heap's.
  virtual bool Explains(const BadRelease&) const { return false; }

  // These are the steps of a snapshot, in their order.

  // Compares its records with what /proc shows.
  virtual void Refresh(const ProcessDir& /*thread*/, Process&) {}
  // Adds the records that it keeps in user space. Those in the probes' maps are added anyway.
  virtual void AddRecords(SiteAggregator&) const {}
  // `stacks` has the stack of each of the process's sites.
  virtual void PrepareScan(const std::vector<StackId>& /*stacks*/, ScanRequest&) const {}
  // Adds the sites that do not come from such records, and their blocks.
  virtual void AddSites(const std::vector<ThreadStack>& /*unjoined_threads*/, Process&,
                        std::vector<Block>&) {}
};

// One kind of heap. Each of its functions may be null.
struct HeapKind {
  std::string name;
  bool is_optional = false;  // --heap turns it on.
  // Gives the functions to probe.
  HeapSpec (*spec)() = nullptr;
  // Makes it for one program. The result is null if it is not traced.
  std::unique_ptr<Heap> (*make)(const HeapContext& context) = nullptr;
  // Makes a heap that belongs to no program, and is listed as a process of its own.
  absl::StatusOr<std::unique_ptr<Heap>> (*make_for_machine)(const ProbeOptions& options) = nullptr;
  // Turns on what it needs of the probes besides functions.
  void (*enable)(ProbeOptions& options) = nullptr;
};

const std::vector<HeapKind>& HeapKinds();

// Has the heap of that name traced, unless it is already.
void EnableHeap(const std::string& name, ProbeOptions& options, bool is_reported = true);

}  // namespace mlbpf
