#include "heaps/kernel_heap.h"

#include <algorithm>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "base/fd.h"
#include "base/units.h"
#include "heaps/heap.h"

namespace mlbpf {
namespace {

bool MakesSlabs(const std::string& function) {
  return function == "allocate_slab" || function == "new_slab" || function == "___slab_alloc";
}

bool HandsOutPages(const std::string& function) {
  return std::ranges::any_of(std::array{"alloc_pages", "alloc_frozen_pages", "folio_alloc",
                                        "get_free_pages", "get_zeroed_page", "kmalloc"},
                             [&](const char* part) { return absl::StrContains(function, part); });
}

// The process, or failing that the command, that made at least half of the bytes.
std::string MainMaker(const KernelSite& site, int64_t bytes) {
  std::map<std::string, int64_t> commands;
  for (const auto& [maker, made] : site.makers) {
    if (2 * made >= bytes) return absl::StrCat(maker.first, " (pid ", maker.second, ")");
    commands[maker.first] += made;
  }
  for (const auto& [command, made] : commands) {
    if (2 * made >= bytes) return command;
  }
  return "";
}

void Merge(const KernelSite& part, KernelSite& sum) {
  sum.allocs += part.allocs;
  sum.allocated_bytes += part.allocated_bytes;
  sum.unseen_frees += part.unseen_frees;
  for (const auto& [cache, live] : part.caches) sum.caches[cache] += live;
  for (const auto& [maker, bytes] : part.makers) sum.makers[maker] += bytes;
}

}  // namespace

std::shared_ptr<const Frame> KernelSiteBuilder::FrameAt(uint64_t address) {
  std::shared_ptr<const Frame>& frame = frames_[address];
  if (frame != nullptr) return frame;
  const KernelSymbols::Place place = symbols_.Find(address);
  std::shared_ptr<const Module>& module = modules_[place.module];
  if (module == nullptr) module = std::make_shared<Module>(Module{place.module});
  return frame = std::make_shared<Frame>(Frame{module, place.offset, {{place.function}}});
}

// The frames of the tracepoint and of the allocator are left out.
StackRef KernelSiteBuilder::StackOf(const KernelSite& site) {
  const auto function = [&](uint64_t address) { return FrameAt(address)->locations[0].function; };
  std::vector<uint64_t> trace = site.trace;
  auto first = trace.begin();
  if (site.caller == 0) {
    if (std::ranges::any_of(trace, MakesSlabs, function)) return nullptr;
    first = std::ranges::find_if(trace, HandsOutPages, function);
    first = std::ranges::find_if_not(first, trace.end(), HandsOutPages, function);
    if (first == trace.end()) first = trace.begin();
  } else if (first = std::ranges::find(trace, site.caller); first == trace.end()) {
    trace = {site.caller};
    first = trace.begin();
  }
  const bool truncated = site.truncated || trace.size() != site.trace.size();
  trace.erase(trace.begin(), first);
  StackRef& stack = stacks_[{trace, truncated}];
  if (stack != nullptr) return stack;
  Stack whole = {.truncated = truncated};
  for (const uint64_t address : trace) whole.frames.push_back(FrameAt(address));
  return stack = std::make_shared<Stack>(std::move(whole));
}

Process KernelSiteBuilder::Describe(const KernelReading& reading) {
  Process process = {.command = kKernelHeap,
                     .coverage = Coverage::kSinceAttach,
                     .dropped_events = reading.dropped};
  std::map<StackRef, size_t> positions;
  std::vector<KernelSite> sums;
  for (const KernelSite& part : reading.sites) {
    const StackRef stack = StackOf(part);
    if (stack == nullptr) continue;
    const auto [position, is_new] = positions.try_emplace(stack, sums.size());
    if (is_new) {
      sums.emplace_back();
      process.sites.push_back({.heap = kKernelHeap, .stack = stack});
    }
    Merge(part, sums[position->second]);
  }

  int64_t unseen_frees = 0;
  for (size_t i = 0; i < sums.size(); ++i) {
    Site& site = process.sites[i];
    for (const auto& [cache, live] : sums[i].caches) {
      site.caches.push_back({cache, live});
      site.live += live;
    }
    site.allocs = std::max(sums[i].allocs, site.live.blocks);
    site.frees = site.allocs - site.live.blocks;
    site.allocated_bytes = std::max(sums[i].allocated_bytes, site.live.bytes);
    site.made_by = MainMaker(sums[i], site.live.bytes);
    // A skipped free may have been any site's. One that has had unseen frees may have had more.
    site.uncertain = site.live.blocks > 0 &&
                     2 * (reading.skipped_frees + sums[i].unseen_frees) >= site.live.blocks;
    unseen_frees += sums[i].unseen_frees;
  }
  if (reading.skipped_allocs + reading.skipped_frees + unseen_frees > 0) {
    process.coverage_reason =
        absl::StrCat("the kernel skipped ", FormatCount(reading.skipped_allocs, "allocation"),
                     " and ", FormatCount(reading.skipped_frees, "free"), " in interrupts, and ",
                     FormatCount(unseen_frees, "free"), " showed only when the block was reused");
  }
  return process;
}

namespace {

class KernelHeap : public Heap {
 public:
  KernelHeap(KernelSymbols symbols, std::unique_ptr<KernelProbes> probes)
      : builder_(std::move(symbols)), probes_(std::move(probes)) {}

  // Maps that cannot be read count as a dropped event, so that the report does not read as clean.
  void AddSites(const std::vector<ThreadStack>&, Process& process, std::vector<Block>&) override {
    process = builder_.Describe(probes_->Read().value_or(KernelReading{.dropped = 1}));
  }

 private:
  KernelSiteBuilder builder_;
  const std::unique_ptr<KernelProbes> probes_;
};

absl::StatusOr<std::unique_ptr<Heap>> MakeKernelHeap(const ProbeOptions& options) {
  ASSIGN_OR_RETURN(std::unique_ptr<KernelProbes> probes, KernelProbes::Start(options));
  ASSIGN_OR_RETURN(const std::string text, ReadFile("/proc/kallsyms"));
  ASSIGN_OR_RETURN(KernelSymbols symbols, KernelSymbols::Parse(text));
  return std::make_unique<KernelHeap>(std::move(symbols), std::move(probes));
}

}  // namespace

HeapKind KernelHeapKind() {
  return {.name = kKernelHeap, .is_optional = true, .make_for_machine = MakeKernelHeap};
}

}  // namespace mlbpf
