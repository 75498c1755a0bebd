#include "analysis/growth_places.h"

#include <algorithm>
#include <cstdint>
#include <map>

#include "model/inventory.h"
#include "model/runtime.h"

namespace mlbpf {
namespace {

// A header and rounding, which belong to a block and are not free memory.
constexpr double kOverheadPerBlock = 24;
constexpr double kLeastShare = 0.2;

class Locator {
 public:
  Locator(const Process& process, const GrowthEvidence& evidence)
      : process_(process), evidence_(evidence) {}

  std::vector<GrowthPart> Locate() {
    AddBlocks();
    AddBeyondBlocks();
    if (Grows(kThreads) || Grows(kStacks) || Matters(Rate(kStackUsed))) {
      Add(GrowthPlace::kThreads, Rate(kStackUsed), std::max(Count(kThreads), Count(kStacks)));
    }
    if (Grows(kShared) || Matters(Rate(kShared))) Add(GrowthPlace::kSharedMemory, Rate(kShared));
    if (Grows(kDescriptors)) Add(GrowthPlace::kDescriptors, 0, Rate(kDescriptors));
    for (const auto& [heap, rate] : evidence_.other_heaps) {
      if (heap == kKernelHeap) Add(GrowthPlace::kKernelSlab, rate);
      if (IsBuiltInHeap(heap)) continue;
      parts_.push_back({.place = GrowthPlace::kResource, .count_per_second = rate, .name = heap});
    }
    // Mappings that nothing touches take no memory, but a process may have only so many.
    if (parts_.empty() && Grows(kMappingSize) && ManagedRate(0) > kLeastShare * Rate(kMappingSize))
      Add(GrowthPlace::kManagedHeap, ManagedRate(0));
    if (parts_.empty() && (Grows(kMappingSize) || Grows(kMappingCount))) {
      Add(MappingsAreTheProgramsOwn() ? GrowthPlace::kMappings : GrowthPlace::kAnonymous,
          Rate(kMappingSize), Count(kMappingCount));
    }
    if (parts_.empty() && Grows(kMemory)) Add(GrowthPlace::kAnonymous, Rate(kMemory));
    SplitByWalks();
    std::ranges::stable_sort(parts_, std::greater(), &GrowthPart::bytes_per_second);
    return std::move(parts_);
  }

 private:
  bool Grows(Gauge gauge) const { return evidence_.gauges[gauge].growing; }
  double Rate(Gauge gauge) const { return std::max(0.0, evidence_.gauges[gauge].per_second); }
  double Count(Gauge gauge) const { return Grows(gauge) ? Rate(gauge) : 0; }
  bool Matters(double rate) const { return Grows(kMemory) && rate >= kLeastShare * Rate(kMemory); }

  void Add(GrowthPlace place, double bytes, double count = 0) {
    auto part = std::ranges::find(parts_, place, &GrowthPart::place);
    if (part == parts_.end()) part = parts_.insert(part, {.place = place});
    if (place == GrowthPlace::kManagedHeap) part->name = process_.runtime;
    part->bytes_per_second += bytes;
    part->count_per_second += count;
  }

  bool BlocksAreKnown() const {
    return process_.coverage == Coverage::kExact || process_.coverage == Coverage::kSinceAttach;
  }
  bool MappingsAreTheProgramsOwn() const { return BlocksAreKnown() && process_.uses_only_glibc(); }
  bool TracesMappings() const {
    return std::ranges::any_of(process_.sites,
                               [](const Site& site) { return site.heap == kMmapHeap; });
  }

  // The place of growth that is spread over sites too thinly for any one to show it.
  GrowthPlace PlaceOfScatteredBlocks() const {
    const bool all_reachable = std::ranges::none_of(process_.sites, [](const Site& site) {
      return !site.growing && site.verdicts &&
             ((*site.verdicts)[Verdict::kDefinitelyLost].blocks > 0 ||
              (*site.verdicts)[Verdict::kIndirectlyLost].blocks > 0);
    });
    return process_.scanned && all_reachable ? GrowthPlace::kReachableBlocks
                                             : GrowthPlace::kLiveBlocks;
  }

  void AddBlocks() {
    const bool blocks_grow = Grows(kLiveBytes) || Matters(Rate(kLiveBytes));
    double scattered = Rate(kLiveBytes);
    for (const auto& [place, rate] : evidence_.blocks) {
      scattered -= rate;
      // One cache may grow while another shrinks, but what is lost never comes back.
      if (rate > 0 && (blocks_grow || place == GrowthPlace::kLostBlocks)) Add(place, rate);
    }
    if (blocks_grow && scattered > kLeastShare * Rate(kLiveBytes)) {
      Add(PlaceOfScatteredBlocks(), scattered);
    }
  }

  // The walks tell where the growth went that the probes could not place.
  void SplitByWalks() {
    const auto unplaced = std::ranges::find(parts_, GrowthPlace::kAnonymous, &GrowthPart::place);
    if (unplaced == parts_.end() || BlocksAreKnown() || !process_.has_budgeted_walk()) return;
    const Breakdown sum = process_.inventory->breakdown.value_or(Breakdown());
    std::map<GrowthPlace, int64_t> shares = {{GrowthPlace::kLostBlocks, sum.lost_bytes},
                                             {GrowthPlace::kReachableBlocks, sum.held_bytes},
                                             {GrowthPlace::kAllocator, sum.free_bytes},
                                             {GrowthPlace::kAnonymous, sum.unexplained_bytes()}};
    shares[GrowthPlace::kManagedHeap] =
        std::max<int64_t>(std::min(sum.managed_bytes, sum.held_bytes), 0);
    shares[GrowthPlace::kReachableBlocks] -= shares[GrowthPlace::kManagedHeap];
    std::erase_if(shares,
                  [&](const auto& share) { return share.second < kLeastShare * sum.grown_bytes; });
    double whole = 0;
    for (const auto& [place, bytes] : shares) whole += static_cast<double>(bytes);
    const double rate = unplaced->bytes_per_second;
    // Walks that saw little of this growth say nothing about it.
    if (sum.grown_bytes <= 0 || sum.grown_bytes < kLeastShare * rate * sum.seconds) return;
    parts_.erase(unplaced);
    for (const auto& [place, bytes] : shares) Add(place, rate * static_cast<double>(bytes) / whole);
  }

  // Python's arenas look like any mapping, so only the blocks of malloc or a walk tell them apart.
  double ManagedRate(double mapped) const {
    if (process_.runtime == kPython) return MappingsAreTheProgramsOwn() ? mapped : 0;
    return process_.runtime.empty() ? 0 : Rate(kPlacedUsed);
  }

  // Memory that the kernel counts and that new blocks do not explain.
  void AddBeyondBlocks() {
    const double blocks = Rate(kLiveBytes) + kOverheadPerBlock * Rate(kLiveBlocks);
    const double in_heap = std::min(blocks, Rate(kHeapUsed));
    const double heap = Rate(kHeapUsed) - in_heap;
    // Pages that are touched in a segment that does not grow may be those of an older block.
    const bool heap_extends = Rate(kHeapSize) - in_heap >= heap / 2;
    if (Matters(heap)) {
      Add(BlocksAreKnown() && heap_extends ? GrowthPlace::kAllocator : GrowthPlace::kAnonymous,
          heap);
    }

    double mapped = Rate(kMappingUsed) - (blocks - in_heap);
    if (const double managed = ManagedRate(mapped); Matters(managed)) {
      Add(GrowthPlace::kManagedHeap, managed);
      mapped -= managed;
    }
    if (const auto traced = evidence_.other_heaps.find(kMmapHeap);
        traced != evidence_.other_heaps.end()) {
      // Shared memory is mapped too, and has a part of its own.
      const double own = traced->second - Count(kShared);
      if (own > kLeastShare * traced->second) {
        Add(GrowthPlace::kMappings, own, Count(kMappingCount));
      }
      mapped -= own;
    }
    if (!Matters(mapped)) return;
    const bool mappings_extend = Rate(kMappingSize) - (blocks - in_heap) >= mapped / 2;
    if (mappings_extend && MappingsAreTheProgramsOwn()) {
      Add(GrowthPlace::kMappings, mapped, Count(kMappingCount));
    } else if (mappings_extend && BlocksAreKnown() && TracesMappings()) {
      Add(GrowthPlace::kAllocator, mapped);
    } else {
      Add(GrowthPlace::kAnonymous, mapped);
    }
  }

  const Process& process_;
  const GrowthEvidence& evidence_;
  std::vector<GrowthPart> parts_;
};

}  // namespace

std::vector<GrowthPart> LocateGrowth(const Process& process, const GrowthEvidence& evidence) {
  return Locator(process, evidence).Locate();
}

}  // namespace mlbpf
