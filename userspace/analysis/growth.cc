#include "analysis/growth.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <optional>
#include <utility>

#include "analysis/growth_places.h"
#include "analysis/trend.h"

namespace mlbpf {
namespace {

constexpr double kKiB = 1024;
constexpr double kMiB = 1024 * kKiB;

// Blocks are counted exactly, but a few pages come and go in any process.
constexpr double kLeastWeight = 3;
constexpr double kLeastMemory = 128 * kKiB;
constexpr double kLeastMachineMemory = 8 * kMiB;
// The kernel memory of mlbpf's own record of one block, which must not be blamed on the machine.
constexpr double kRecordBytes = 128;

struct Reading {
  double value = 0;
  double least_change = 0;  // 0 for a gauge that only helps to explain the others.
};

std::array<Reading, kGauges> ReadGauges(const Process& process) {
  std::array<Reading, kGauges> readings;
  const auto set = [&](Gauge gauge, int64_t value, double least_change = 0) {
    readings[gauge] = {static_cast<double>(value), least_change};
  };
  const ProcessStats& os = process.os;
  set(kMemory, os.anon_bytes + os.swap_bytes + os.shared_bytes, kLeastMemory);
  // A sample's totals say how long its window was, and nothing about the heap.
  const Amount live = process.coverage == Coverage::kSampled ? Amount{} : process.totals.live;
  set(kLiveBytes, live.bytes, kLeastWeight);
  set(kLiveBlocks, live.blocks);
  set(kHeapSize, os.heap_bytes);
  set(kHeapUsed, os.heap_used_bytes);
  set(kStackUsed, os.stack_used_bytes);
  set(kStacks, os.stacks, kLeastWeight);
  set(kThreads, os.threads, kLeastWeight);
  set(kMappingSize, os.mapping_bytes, kMiB);
  set(kMappingUsed, os.mapping_used_bytes);
  set(kPlacedUsed, os.placed_used_bytes);
  set(kMappingCount, os.mappings, 2 * kLeastWeight);
  set(kShared, os.shared_bytes, kLeastMemory);
  set(kDescriptors, os.fds, kLeastWeight);
  return readings;
}

int64_t LostBytes(const Verdicts& verdicts) {
  return verdicts[Verdict::kDefinitelyLost].bytes + verdicts[Verdict::kIndirectlyLost].bytes;
}

// The time of each sample of a process or of the machine.
class Timeline {
 public:
  void Add(uint64_t monotonic_ns) { seconds_.Add(monotonic_ns / 1e9); }
  uint32_t size() const { return seconds_.size(); }

  TrendFinding Judge(const Series& values, double least_change) const {
    return JudgeTrend(values, seconds_, least_change);
  }
  double Rate(const Series& values, uint32_t window) const {
    return RatePerSecond(values, seconds_, window);
  }
  double SecondsIn(uint32_t window) const {
    return seconds_.last() - seconds_.Recent(window).front().low;
  }

 private:
  Series seconds_;
};

void SetTimeLeft(double bytes_per_second, const Snapshot& snapshot, const std::string& cgroup_path,
                 Growth& growth) {
  if (bytes_per_second <= 0) return;
  const MachineStats& machine = snapshot.machine.stats;
  if (machine.total_bytes > 0) {
    growth.seconds_left = (machine.available_bytes + machine.swap_free_bytes) / bytes_per_second;
  }
  const auto cgroup = std::ranges::find(snapshot.cgroups, cgroup_path, &Cgroup::path);
  if (cgroup == snapshot.cgroups.end() || cgroup->stats.limit_bytes == 0) return;
  const double seconds = cgroup->stats.available_bytes / bytes_per_second;
  if (!growth.seconds_left || seconds < *growth.seconds_left) {
    growth.seconds_left = seconds;
    growth.limit = Limit::kCgroup;
  }
}

struct SiteTrack {
  explicit SiteTrack(uint32_t age) : live(age) {}

  // How much of the site's growth is lost. Two scans show it; one can only set a bound.
  double LostShare(const Site& site, double grown_bytes) const {
    const double lost = LostBytes(*site.verdicts);
    const double gained = site.live.bytes - live_at_first_scan;
    const double share =
        gained >= grown_bytes / 2 ? (lost - *lost_at_first_scan) / gained : lost / grown_bytes;
    return std::clamp(share, 0.0, 1.0);
  }

  Series live;
  int64_t pending = 0;  // The next sample, while a snapshot's sites are being summed.
  TrendFinding verdicts;
  std::optional<int64_t> lost_at_first_scan;
  int64_t live_at_first_scan = 0;
};

}  // namespace

class GrowthTracker::ProcessTrack {
 public:
  void Observe(const Snapshot& snapshot, Process& process) {
    KeepPeaks(process.os);
    std::vector<SiteTrack*> tracks;
    for (const Site& site : process.sites) tracks.push_back(FindSite(process, site));
    // What a program frees on its way out says nothing about how it ran.
    const bool measured = process.coverage != Coverage::kCounters || process.os.vm_bytes > 0;
    if (!process.ended && measured) Sample(snapshot.monotonic_ns, process, tracks);

    GrowthEvidence evidence;
    uint32_t window = 0;
    for (size_t i = 0; i < tracks.size(); ++i) {
      if (!tracks[i]) continue;
      MarkSite(*tracks[i], process.sites[i], evidence);
      window = std::max(window, tracks[i]->verdicts.window);
    }
    // Rates are subtracted from one another, so all must come from one window.
    const auto leader = std::ranges::find_if(judgements_, &TrendFinding::growing);
    if (leader != judgements_.end()) window = leader->window;

    Growth& growth = process.growth = {};
    if (window > 0) {
      for (int gauge = 0; gauge < kGauges; ++gauge) {
        evidence.gauges[gauge] = {timeline_.Rate(gauges_[gauge], window),
                                  judgements_[gauge].growing()};
      }
      growth.parts = LocateGrowth(process, evidence);
    } else if (process.ended) {
      // It may stay listed for long, and nothing will read its samples again.
      timeline_ = {};
      gauges_ = {};
    }
    if (growth.parts.empty()) {
      growth.trend = std::max(judgements_[kMemory].trend, judgements_[kLiveBytes].trend);
      if (growth.growing()) growth.trend = Trend::kSteady;
      return;
    }
    growth.trend = Trend::kGrowing;
    growth.observed_seconds = timeline_.SecondsIn(window);
    for (const GrowthPart& part : growth.parts) growth.bytes_per_second += part.bytes_per_second;
    const double memory_rate = MemoryRate(evidence);
    growth.bytes_per_second = std::max(growth.bytes_per_second, memory_rate);
    if (!process.ended) SetTimeLeft(memory_rate, snapshot, process.cgroup, growth);
  }

 private:
  // Blocks that grow too slowly to show in pages yet will take pages in the end.
  static double MemoryRate(const GrowthEvidence& evidence) {
    for (const Gauge gauge : {kMemory, kLiveBytes}) {
      if (evidence.gauges[gauge].growing) return evidence.gauges[gauge].per_second;
    }
    const auto lost = evidence.blocks.find(GrowthPlace::kLostBlocks);
    return lost == evidence.blocks.end() ? 0 : lost->second;
  }

  void KeepPeaks(ProcessStats& os) {
    using F = ProcessStats;
    for (const auto peak : {&F::peak_rss_bytes, &F::peak_pss_bytes, &F::peak_private_bytes,
                            &F::peak_anon_bytes, &F::peak_swap_bytes}) {
      os.*peak = peaks_.*peak = std::max(peaks_.*peak, os.*peak);
    }
  }

  // Null for an estimate, which is no series, for a site that holds nothing, and for one that is
  // first seen when no sample will follow.
  SiteTrack* FindSite(const Process& process, const Site& site) {
    if (site.estimated || site.live.blocks <= 0) return nullptr;
    const std::pair key(site.stack, site.heap);
    if (process.ended && !sites_.contains(key)) return nullptr;
    return &sites_.try_emplace(key, timeline_.size()).first->second;
  }

  void Sample(uint64_t monotonic_ns, const Process& process,
              const std::vector<SiteTrack*>& tracks) {
    timeline_.Add(monotonic_ns);
    const std::array<Reading, kGauges> readings = ReadGauges(process);
    for (int gauge = 0; gauge < kGauges; ++gauge) {
      const auto [value, least_change] = readings[gauge];
      gauges_[gauge].Add(value);
      if (least_change > 0) judgements_[gauge] = timeline_.Judge(gauges_[gauge], least_change);
    }
    for (size_t i = 0; i < tracks.size(); ++i) {
      if (tracks[i]) tracks[i]->pending += process.sites[i].live.bytes;
    }
    for (auto& [key, track] : sites_) {
      track.live.Add(std::exchange(track.pending, 0));
      track.verdicts =
          track.live.last() > 0 ? timeline_.Judge(track.live, kLeastWeight) : TrendFinding{};
    }
  }

  void MarkSite(SiteTrack& track, Site& site, GrowthEvidence& evidence) const {
    if (site.verdicts && !track.lost_at_first_scan) {
      track.lost_at_first_scan = LostBytes(*site.verdicts);
      track.live_at_first_scan = site.live.bytes;
    }
    const double rate = track.verdicts.per_second;
    // The kernel's blocks may only seem to pile up, because their frees went unseen.
    site.growing = track.verdicts.growing() && !(site.heap == kKernelHeap && site.uncertain);
    site.growth_per_second = rate;
    if (!site.growing) return;
    if (site.heap != kMallocHeap) {
      evidence.other_heaps[site.heap] += rate;
    } else if (!site.verdicts || site.uncertain) {
      evidence.blocks[GrowthPlace::kLiveBlocks] += rate;
    } else {
      double lost = track.LostShare(site, rate * timeline_.SecondsIn(track.verdicts.window));
      // The newest blocks of a leak are in use, or were made during the scan.
      if (lost > 0.8) lost = 1;
      evidence.blocks[GrowthPlace::kLostBlocks] += rate * lost;
      evidence.blocks[GrowthPlace::kReachableBlocks] += rate * (1 - lost);
    }
  }

  Timeline timeline_;
  std::array<Series, kGauges> gauges_;
  std::array<TrendFinding, kGauges> judgements_;
  // A trace holds each stack once, but may list its sites in any order.
  std::map<std::pair<StackRef, std::string>, SiteTrack> sites_;
  ProcessStats peaks_;
};

class GrowthTracker::MachineTrack {
 public:
  void Observe(Snapshot& snapshot) {
    Sample(snapshot);
    Growth& growth = snapshot.machine.growth = {};
    for (const auto& [place, series] : {std::pair{GrowthPlace::kKernelSlab, &slab_},
                                        std::pair{GrowthPlace::kSharedMemory, &shmem_}}) {
      const TrendFinding verdicts = timeline_.Judge(*series, kLeastMachineMemory);
      growth.trend = std::max(growth.trend, verdicts.trend);
      if (!verdicts.growing()) continue;
      growth.parts.push_back({.place = place,
                              .bytes_per_second = verdicts.per_second,
                              .name = series == &slab_ ? CacheBehind(verdicts) : ""});
      growth.bytes_per_second += verdicts.per_second;
      growth.observed_seconds =
          std::max(growth.observed_seconds, timeline_.SecondsIn(verdicts.window));
    }
    std::ranges::stable_sort(growth.parts, std::greater(), &GrowthPart::bytes_per_second);
    SetTimeLeft(growth.bytes_per_second, snapshot, "", growth);
  }

 private:
  void Sample(const Snapshot& snapshot) {
    const Machine& machine = snapshot.machine;
    double records = 0;
    for (const Process& process : snapshot.processes) {
      if (process.ended || process.is_kernel()) continue;
      for (const Site& site : process.sites)
        records += IsPageSite(site) || IsProfileSite(site) ? 0 : site.live.blocks;
    }
    // The kernel keeps a freed record for the next block, so only a new peak costs memory.
    most_records_ = std::max(most_records_, records);
    slab_.Add(machine.stats.slab_unreclaimable_bytes - kRecordBytes * most_records_);
    shmem_.Add(machine.stats.shmem_bytes);

    std::map<std::string, int64_t> sizes;
    for (const SlabCache& cache : machine.slabs) {
      sizes[cache.name] += cache.bytes;
      caches_.try_emplace(cache.name, timeline_.size()).first->second.ExpectChange();
    }
    for (auto& [name, series] : caches_) series.Add(sizes[name]);
    timeline_.Add(snapshot.monotonic_ns);
  }

  // /proc/slabinfo does not say which caches are reclaimable, so this takes the one whose rate is
  // nearest to that of the unreclaimable total, if any is near.
  std::string CacheBehind(const TrendFinding& slab) const {
    std::string nearest;
    double least_distance = 0.75 * slab.per_second;
    for (const auto& [name, series] : caches_) {
      const double distance = std::abs(timeline_.Rate(series, slab.window) - slab.per_second);
      if (distance < least_distance) std::tie(nearest, least_distance) = std::pair(name, distance);
    }
    return nearest;
  }

  Timeline timeline_;
  Series slab_;
  Series shmem_;
  std::map<std::string, Series> caches_;
  double most_records_ = 0;
};

GrowthTracker::GrowthTracker() : machine_(std::make_unique<MachineTrack>()) {}
GrowthTracker::~GrowthTracker() = default;

void GrowthTracker::Observe(Snapshot& snapshot) {
  std::map<ProcessKey, std::unique_ptr<ProcessTrack>> present;
  for (Process& process : snapshot.processes) {
    std::unique_ptr<ProcessTrack>& track = present[process.key] =
        std::move(processes_[process.key]);
    if (!track) track = std::make_unique<ProcessTrack>();
    track->Observe(snapshot, process);
  }
  processes_ = std::move(present);
  if (snapshot.machine.stats.total_bytes > 0) machine_->Observe(snapshot);
}

}  // namespace mlbpf
