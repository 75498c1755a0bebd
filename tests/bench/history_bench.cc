// A simulated week of one snapshot a minute, with 200 processes and 5,000 sites of which 5% change
// each minute. Each process has the inventory of an hourly walk. It must fit in 100 MiB, keep every
// minute of the last hour and every hour of the week, and `mlbpf diff` of two of its snapshots must
// answer within a second.
#include <algorithm>
#include <filesystem>
#include <random>
#include <set>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/time/clock.h"
#include "store/history_reader.h"
#include "store/history_writer.h"
#include "tests/support/child.h"
#include "tests/support/paths.h"
#include "tests/support/snapshots.h"

namespace mlbpf::test {
namespace {

constexpr int kMinutes = 7 * 24 * 60;
constexpr int kProcesses = 200;
constexpr int kSitesEach = 25;
constexpr int kSitesChanged = kProcesses * kSitesEach / 20;
constexpr int64_t kKeep = 100 << 20;
constexpr int kRandomPairs = 20;

class SimulatedMachine {
 public:
  SimulatedMachine() {
    for (int i = 0; i < kProcesses; ++i) now_.processes.push_back(MakeProcess(i));
    for (int i = 0; i < 150; ++i) now_.machine.slabs.push_back({absl::StrCat("cache-", i)});
  }

  const Snapshot& NextMinute() {
    now_.time += absl::Minutes(1);
    now_.monotonic_ns += 60'000'000'000;
    std::set<int64_t> changed;
    while (changed.size() < kSitesChanged) changed.insert(Below(kProcesses * kSitesEach));
    for (const int64_t i : changed) {
      Process& process = now_.processes[i / kSitesEach];
      Change(process.sites[i % kSitesEach], process.totals);
    }
    for (Process& process : now_.processes) {
      for (const auto& field : kProcessFields) process.os.*field.member += 4096 * Below(16);
      if (!process.inventory || Below(60) == 0) process.inventory = Walk(process);
    }
    for (SlabCache& slab : now_.machine.slabs) slab.bytes = 64 * (slab.objects = Below(100'000));
    return now_;
  }

 private:
  int64_t Below(int64_t limit) { return static_cast<int64_t>(random_() % limit); }

  // Each is another program, with stacks of 10 to 40 frames out of 150 of its own.
  Process MakeProcess(int index) {
    std::vector<NamedCall> calls;
    for (int i = 0; i < 150; ++i) {
      calls.push_back(
          {absl::StrFormat("service%d::Handler%x::Process(Request const&)", index, Below(1 << 30)),
           static_cast<uint32_t>(Below(2000))});
    }
    const StackRef pool = StackOf(calls, absl::StrFormat("%040x", random_()));
    std::vector<Site> sites;
    for (int i = 0; i < kSitesEach; ++i) {
      Stack stack;
      std::ranges::sample(pool->frames, std::back_inserter(stack.frames), 10 + Below(31), random_);
      sites.push_back(JudgedSite(std::make_shared<Stack>(stack), {}, Verdict::kReachable));
    }
    Process process = ProcessOf(std::move(sites));
    process.key.pid = 1000 + index;
    process.command = absl::StrCat("service", index);
    process.exe = "/usr/bin/" + process.command;
    for (Site& site : process.sites) Change(site, process.totals);
    return process;
  }

  // It has as many large groups and holders as the service lists.
  Inventory Walk(const Process& process) {
    Inventory inventory = {.unix_time_ns = absl::ToUnixNanos(now_.time),
                           .allocators = {"glibc"},
                           .beside_probes = true,
                           .scanned = true,
                           .judged_share = 1,
                           .by_budget = true};
    for (const auto& field : kMemoryUseFields) inventory.memory.*field.member = Below(1 << 30);
    std::mt19937 names(process.key.pid);
    for (int i = 0; i < 12; ++i) {
      const int64_t blocks = Below(1 << 20);
      BlockGroup& group = inventory.groups.emplace_back();
      group.type = absl::StrFormat("%s::Record%x", process.command, names());
      group.block_bytes = 24 + 16 * i;
      group.live =
          group.verdicts.emplace()[Verdict::kReachable] = {blocks, blocks * group.block_bytes};
      if (i >= 8) continue;
      inventory.holders.push_back({.root = absl::StrFormat("g_table%x", names()),
                                   .module = process.exe,
                                   .retained = group.live,
                                   .container = "std::map",
                                   .element = group.type,
                                   .elements = blocks,
                                   .grown_bytes = Below(1 << 20)});
    }
    return inventory;
  }

  void Change(Site& site, Totals& totals) {
    const int64_t size = 16 + Below(4096);
    const int64_t allocs = 100 + Below(100'000);
    const int64_t kept = 1 + Below(100);
    site.allocs += allocs;
    site.frees += allocs - kept;
    site.allocated_bytes += allocs * size;
    const Amount more{kept, kept * size};
    site.live += more;
    totals.live += more;
    (*site.verdicts)[Below(10) == 0 ? Verdict::kDefinitelyLost : Verdict::kReachable] += more;
  }

  std::mt19937_64 random_{1};
  Snapshot now_ = SnapshotOf({});
};

// How many of the last `count` periods of the clock have a snapshot.
int Covered(const std::vector<SnapshotSummary>& kept, int64_t period_seconds, int count) {
  std::set<int64_t> ago;
  for (const SnapshotSummary& one : kept) {
    ago.insert(absl::ToUnixSeconds(kept.back().time) / period_seconds -
               absl::ToUnixSeconds(one.time) / period_seconds);
  }
  return static_cast<int>(std::distance(ago.begin(), ago.lower_bound(count)));
}

absl::StatusOr<bool> Measure() {
  const TempDir scratch;
  const std::string path = scratch / "week.mlbpf";
  ASSIGN_OR_RETURN(HistoryWriter writer, HistoryWriter::Open(path, kKeep));
  SimulatedMachine machine;
  int64_t largest = 0;
  const absl::Time start = absl::Now();
  for (int minute = 0; minute < kMinutes; ++minute) {
    RETURN_IF_ERROR(writer.Append(machine.NextMinute(), /*final=*/false).status());
    largest = std::max<int64_t>(largest, std::filesystem::file_size(path));
  }
  const double append_ms = absl::ToDoubleMilliseconds(absl::Now() - start) / kMinutes;

  ASSIGN_OR_RETURN(HistoryReader reader, HistoryReader::Open(path));
  ASSIGN_OR_RETURN(const std::vector<SnapshotSummary> kept, reader.List());
  std::mt19937 random(1);
  const auto any = [&] { return absl::StrCat(kept[random() % kept.size()].number); };
  std::vector<double> seconds;
  for (int i = 0; i <= kRandomPairs; ++i) {
    const Outcome diff = Execute({Mlbpf(), "diff", path + "@" + (i == 0 ? "first" : any()),
                                  path + "@" + (i == 0 ? "last" : any())});
    if (diff.status != 0) return absl::InternalError(diff.err);
    seconds.push_back(diff.seconds);
  }
  std::ranges::sort(seconds);

  const int minutes = Covered(kept, 60, 60);
  const int hours = Covered(kept, 3600, 168);
  absl::PrintF("largest file   %.1f MiB (at most 100)\n", static_cast<double>(largest) / (1 << 20));
  absl::PrintF("kept           %d of %d snapshots: %d of the last 60 minutes, %d of 168 hours\n",
               kept.size(), kMinutes, minutes, hours);
  absl::PrintF("one snapshot   %.1f ms to write, thinning included\n", append_ms);
  absl::PrintF("mlbpf diff     %.2f s at the median, %.2f s at worst (at most 1) of %d pairs\n",
               seconds[seconds.size() / 2], seconds.back(), seconds.size());
  return largest <= kKeep && minutes == 60 && hours == 168 && seconds.back() <= 1;
}

}  // namespace
}  // namespace mlbpf::test

int main() {
  const absl::StatusOr<bool> met = mlbpf::test::Measure();
  if (!met.ok()) absl::PrintF("%s\n", met.status().ToString());
  return met.value_or(false) ? 0 : 1;
}
