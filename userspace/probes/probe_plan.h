// Decides which probes a file gets. A plan depends only on the file, so processes share it.
//
// Every allocator in a process is probed, whichever the loader has bound `malloc` to: a probe on
// code that never runs costs nothing, and a call from one allocator into another counts once.
#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "allocators/allocator.h"
#include "probes/events.h"
#include "probes/heap_spec.h"
#include "probes/options.h"
#include "target/libc_symbols.h"
#include "target/object_file.h"

namespace mlbpf {

// A proving window takes the other probes off first, so it links those on releases apart. An aimed
// window has only those that see allocations.
enum class PlanPart { kWhole, kReleases, kOthers, kAllocations };

struct PlannedProbe {
  uint64_t file_offset = 0;
  std::optional<abi::Probe> probe;  // None: a return trampoline.

  bool IsIn(PlanPart part) const {
    const auto has = [&](abi::Role role) { return probe && probe->role == role; };
    if (part == PlanPart::kAllocations) {
      return !has(abi::kRelease) && !has(abi::kWrapRelease) && !has(abi::kReenter) &&
             !has(abi::kAskSize);
    }
    return part == PlanPart::kWhole ||
           (has(abi::kRelease) || has(abi::kResize)) == (part == PlanPart::kReleases);
  }
};

struct ProbePlan {
  std::vector<PlannedProbe> probes;  // In the order in which they must be attached.
  absl::Status status;               // Why a function that is there cannot be traced.

  bool is_loader = false;
  std::vector<const Allocator*> allocators;
  bool has_other_allocator = false;   // One of them is known, and is not the C library's.
  bool is_allocator_library = false;  // The file holds nothing but that.
  bool may_miss_blocks = false;       // The file may have its allocator's code inlined.
  uint64_t heaps = 0;                 // A bit for each heap that has functions here.
  std::set<std::string> functions;
  // The program's own operator new may be inlined, which leaves pairings unknowable.
  bool replaces_new = false;
  bool new_may_be_inlined = false;  // It is traced all the same, as it has memory of its own.
  std::vector<AddressRange> new_wrappers;
  std::vector<AddressRange> mappers;  // The code in which its allocators call mmap.

  std::set<uint64_t> covered;          // Functions whose returns are seen.
  std::set<std::string> tail_imports;  // Traced functions jump to these, in some other file.
  // Resources' functions that may end in a jump through a pointer. Only their callers see them
  // return.
  std::set<std::string> escaping;
};

class PlanBuilder;

class ProbePlanner {
 public:
  // The options must outlive it, with nothing left to decide.
  explicit ProbePlanner(const ProbeOptions& options);

  // The symbols that a file must have been asked for.
  SymbolQuery Query() const;

  const ProbePlan& Plan(ObjectFile& file, int mips_slot = 0);
  // What this file must carry for the returns of one of a plan's tail_imports to be seen.
  const ProbePlan& PlanReturns(ObjectFile& file, const std::string& function);

  // Drops the file's plans.
  void Forget(const ObjectFile& file);
  // Whether any file so far has had this function of a resource.
  bool HasFound(const HeapSpec& heap, const TracedFunction& function) const {
    return found_.contains({heap.name, function.name});
  }

  const std::string& HeapName(HeapId id) const { return heap_names_.at(static_cast<size_t>(id)); }
  std::optional<HeapId> FindHeap(const std::string& name) const;

 private:
  void AddMarks(const ObjectFile& file, PlanBuilder& builder, ProbePlan& plan);

  const ProbeOptions& options_;
  std::vector<std::string> heap_names_;
  std::set<std::pair<std::string, std::string>> found_;
  std::set<std::string> escaping_;  // Of all plans.
  std::map<std::tuple<ModuleId, int, std::string>, ProbePlan> plans_;
};

}  // namespace mlbpf
