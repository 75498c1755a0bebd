#include "tests/support/snapshots.h"

#include <functional>

namespace mlbpf::test {
namespace {

template <typename Stats, size_t kCount>
Stats Numbered(int64_t next, const Field<Stats> (&fields)[kCount]) {
  Stats stats;
  for (const Field<Stats>& field : fields) stats.*field.member = next++;
  return stats;
}

// An inlined call, a frame without a name and one without a file, and no end.
StackRef OddStack() {
  const auto library = std::make_shared<Module>(Module{"/usr/lib/libz.so.1", ""});
  const std::vector<Frame> frames = {
      {library, 0x10, {{"deflate_fast", "/src/deflate.c", 15}, {"deflate", "/src/deflate.c", 17}}},
      {library, 0x2f0},
      {nullptr, 0x7f0000001000}};
  Stack stack{.truncated = true};
  for (const Frame& frame : frames) stack.frames.push_back(std::make_shared<Frame>(frame));
  return std::make_shared<Stack>(stack);
}

std::vector<Site> FullSites() {
  Site leak =
      JudgedSite(StackOf({{"draft_invoice", 15}, {"main", 40}}), {2, 64}, Verdict::kDefinitelyLost);
  leak.allocs = 9;
  leak.frees = 7;
  leak.allocated_bytes = 288;
  leak.growing = true;
  leak.growth_per_second = 18.5;
  leak.owned_losses = {{SiteId{1}, {1, 500}}};
  const Site owned =
      JudgedSite(StackOf({{"add_line", 9}, {"main", 41}}), {1, 500}, Verdict::kIndirectlyLost);
  Site cache = JudgedSite(StackOf({{"remember", 3}, {"main", 42}}), {1, 4096}, Verdict::kReachable);
  cache.why = {"global g_cache+8 in /usr/bin/billing",
               {{0x9000, 8, kHiddenSite, 16}, {0x4000, 4096, SiteId{2}}}};
  Site odd = JudgedSite(OddStack(), {1, 24}, Verdict::kPossiblyLost);
  odd.estimated = odd.uncertain = true;
  odd.suppressed_by = "leak:libz.so";
  return {leak, owned, cache, odd, SiteOf(StackOf({{"open_log"}}), {1, 1}, kFdHeap)};
}

Process FullProcess() {
  Process process = ProcessOf(FullSites());
  process.key.generation = 1;
  process.ended = process.out_of_memory = true;
  process.coverage = Coverage::kSampled;
  process.coverage_reason = "over its budget";
  process.dropped_events = 3;
  process.overhead = {2'000'000'000, 40'000, 80'000'000, 6};
  process.allocators = {"glibc", "jemalloc"};
  process.scan_note = "a thread's registers were read late";
  process.totals.peak_bytes = int64_t{1} << 40;
  process.os = Numbered(100, kProcessFields);
  process.cgroup = "/system.slice/billing.service";
  process.growth = {Trend::kGrowing,
                    20.25,
                    600,
                    86400,
                    Limit::kCgroup,
                    {{GrowthPlace::kLostBlocks, 18.5}, {GrowthPlace::kResource, 0, 0.5, "db"}}};
  process.layouts = {
      {kMallocHeap, {5, 4684}, 16384, 12288, 4000, {{32, {3, 88}}}, {{SiteId{0}, {2, 64}, 4096}}}};
  process.suppressions = {{"leak:libz.so", {1, 24}}};
  const StackRef cancel = StackOf({{"cancel_job", 31}});
  process.errors = {
      {MemoryErrorKind::kDoubleFree, kMallocHeap, 0x55d0c2a4f2a0, 2, true, 72, "", cancel,
       StackOf({{"open_job", 9}}), StackOf({{"finish_job", 22}})},
      {MemoryErrorKind::kInvalidFree, "db", 0x10, 1, false, {}, "never opened", cancel},
      {MemoryErrorKind::kMismatchedFree, kMallocHeap, 0x20, 1, false, 0, "", cancel}};
  process.blocks = {
      {7, 1, 1'000'000'000, SiteId{4}, 4242},
      {0x1000, 32, 9'000'000'000, SiteId{0}, 4243, false, Verdict::kDefinitelyLost},
      {0x2000, 32, 2'000'000'000, SiteId{0}, 4242, false, Verdict::kDefinitelyLost},
      {0x3000, 500, 3'000'000'000, SiteId{1}, 4242, false, Verdict::kIndirectlyLost},
      {0x4000, 4096, 4'000'000'000, SiteId{2}, 4242, false, Verdict::kReachable},
      {0x9000, 8, 5'000'000'000, kHiddenSite, 4242},
      {0xffff888000000000, 24, 6'000'000'000, SiteId{3}, 1, false, Verdict::kPossiblyLost}};
  process.freed_blocks = {{{0xa000, 32, 1'000'000'000, SiteId{0}, 4242}, 1'500'000'000, cancel}};
  process.descriptor_targets = {{7, "/var/log/billing.log"}};
  return process;
}

}  // namespace

StackRef StackOf(const std::vector<NamedCall>& calls, const std::string& build_id) {
  const auto module = std::make_shared<Module>(Module{"/usr/bin/billing", build_id});
  Stack stack;
  for (const auto& [function, line] : calls) {
    const uint64_t offset = std::hash<std::string>()(build_id + function) % 0x10000 * 0x100 + line;
    stack.frames.push_back(
        std::make_shared<Frame>(Frame{module, offset, {{function, "/src/billing.cc", line}}}));
  }
  return std::make_shared<Stack>(stack);
}

Site SiteOf(StackRef stack, Amount live, const std::string& heap) {
  return {.heap = heap,
          .stack = std::move(stack),
          .allocs = live.blocks,
          .allocated_bytes = live.bytes,
          .live = live};
}

Site JudgedSite(StackRef stack, Amount live, Verdict verdict) {
  Site site = SiteOf(std::move(stack), live);
  site.verdicts.emplace()[verdict] = live;
  return site;
}

Process ProcessOf(std::vector<Site> sites) {
  Process process{.key = {4242}, .command = "billing", .exe = "/usr/bin/billing"};
  for (const Site& site : sites) {
    if (site.heap != kMallocHeap) continue;
    process.scanned |= site.verdicts.has_value();
    process.totals.allocs += site.allocs;
    process.totals.frees += site.frees;
    process.totals.allocated_bytes += site.allocated_bytes;
    process.totals.live += site.live;
  }
  process.sites = std::move(sites);
  return process;
}

Snapshot SnapshotOf(std::vector<Process> processes) {
  return {.number = 1,
          .time = absl::FromUnixSeconds(1'700'000'000),
          .monotonic_ns = 10'000'000'000,
          .processes = std::move(processes)};
}

Snapshot FullSnapshot() {
  Snapshot snapshot = SnapshotOf({FullProcess(),
                                  {.key = {7},
                                   .command = "agent",
                                   .coverage = Coverage::kCounters,
                                   .coverage_reason = "no allocator found"}});
  snapshot.name = "every-field";
  snapshot.host = "db1";
  snapshot.processes[0].workload = {"billing.service", "billing", 1,
                                    Container{"9f2c", "billing", "billing-7d9", "shop"}};
  snapshot.cgroups = {{"/system.slice/billing.service", Numbered(200, kCgroupFields)}};
  snapshot.machine = {Numbered(300, kMachineFields), {{"dentry", 12, 8192}}, {Trend::kSawtooth}};
  return snapshot;
}

}  // namespace mlbpf::test
