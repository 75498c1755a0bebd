#include "collector/fault_watches.h"

#include <sys/types.h>

#include <algorithm>
#include <cstdint>
#include <map>
#include <memory>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "analysis/explanation.h"
#include "analysis/touched_losses.h"
#include "base/clock.h"
#include "base/status.h"
#include "base/worker_pool.h"
#include "budget/constants.h"
#include "collector/context.h"
#include "collector/walk_job.h"
#include "heaps/page_ledger.h"
#include "model/block.h"
#include "model/site.h"
#include "model/snapshot.h"
#include "model/stack.h"
#include "probes/events.h"
#include "probes/fault_recorder.h"
#include "probes/options.h"
#include "probes/probe_engine.h"
#include "probes/probed_process.h"
#include "proc/counters.h"
#include "proc/process_dir.h"

namespace mlbpf {
namespace {

// Each needs its unwind tables in the kernel, a descriptor for each thread, and up to 8 MiB here.
// One that is watched may fall a little behind before it is dropped.
constexpr size_t kMostWatched = 8;
constexpr size_t kMostStarted = 6;
constexpr size_t kMostWatchedThreads = 256;
constexpr size_t kMostTouches = 1 << 17;
// Freed pages are looked for this often, and less often while there are no faults.
constexpr double kPruningSeconds = 5;
constexpr double kQuietPruningSeconds = 60;
constexpr size_t kMostPageSites = 8;
constexpr int64_t kLeastPageSite = 256 << 10;

size_t MostTouches(const CollectorContext& context) {
  return std::min<uint64_t>(kMostTouches,
                            context.options.walk_bytes / 8 / kMostWatched / sizeof(PageTouch));
}

int64_t CountContextSwitches(const ProcessDir& process) {
  int64_t count = 0;
  for (const int thread : process.List("task").value_or(std::vector<int>())) {
    Counters status =
        ReadCounters(process.Path(absl::StrCat("task/", thread, "/status"))).value_or(Counters());
    count += status["voluntary_ctxt_switches"] + status["nonvoluntary_ctxt_switches"];
  }
  return count;
}

}  // namespace

FaultWatches::~FaultWatches() {
  while (!watches_.empty()) Remove(watches_.begin()->first);
}

absl::Status FaultWatches::Start(pid_t pid) {
  ASSIGN_OR_RETURN(const std::vector<int> threads, ProcessDir(pid).List("task"));
  if (threads.size() > kMostWatchedThreads) return absl::OutOfRangeError("it has too many threads");
  ASSIGN_OR_RETURN(ProbedProcess * process, collector_.processes().AddStackSource(pid));
  ProbeEngine& engine = collector_.context().engine;
  Watch& watch = watches_[pid] = {
      process, collector_.processes().FindProgram(process->program())->own_stacks.get(),
      std::make_unique<FaultRecorder>(engine.maps(), engine.touches(), pid, process->slot())};
  // The list stays in this one block, whose pages count only as it fills.
  watch.touches.reserve(MostTouches(collector_.context()));
  watch.last_pruned = MonotonicSeconds();
  return absl::OkStatus();
}

void FaultWatches::Remove(pid_t pid) {
  refused_.erase(pid);
  const auto entry = watches_.find(pid);
  if (entry == watches_.end()) return;
  const ProgramId program = entry->second.process->program();
  watches_.erase(entry);
  collector_.processes().RemoveStackSource(program);
}

void FaultWatches::Collect(Watch& watch) {
  const std::vector<PageTouch> fresh = watch.recorder->Take();
  watch.touches.insert(watch.touches.end(), fresh.begin(), fresh.end());
  watch.unpruned += fresh.size();
}

// A fault costs a little even if its stack is not walked, so an overdraft stops the recording.
void FaultWatches::Charge(pid_t pid, Watch& watch) {
  FaultRecorder& recorder = *watch.recorder;
  const FaultRecorder::Counts before = std::exchange(watch.charged, recorder.counts());
  const uint64_t walked = watch.charged.walked - before.walked;
  const uint64_t faults = watch.charged.faults - before.faults;
  const double trap = scheduler_.settings().trap_seconds;
  scheduler_.ChargeForFaults(pid,
                             trap * (kTrapsPerWalkedFault * walked + kTrapsPerIdleEvent * faults +
                                     static_cast<double>(watch.charged.traps - before.traps)));
  if (faults > walked) watch.all_since_ns = MonotonicNanos();
  if (watch.charged.missed != before.missed || !recorder.is_on())
    watch.all_since_ns = watch.samples_since_ns = MonotonicNanos();

  const double allowance = scheduler_.FaultAllowance(pid);
  if (allowance <= 0) return recorder.Stop();
  recorder.Limit(static_cast<uint64_t>(allowance / 2 / (trap * kTrapsPerWalkedFault)));
  if (recorder.is_on()) return;
  // Without its code, each new stack would be copied whole.
  if (!watch.process->Discover(/*held=*/false) || !watch.process->code().unread().ok()) return;
  watch.charged_switches.reset();
  if (!recorder.Start().ok()) refused_.insert(pid);
}

void FaultWatches::KeepPruned(Watch& watch, const std::vector<PageTouch>& pruned) {
  watch.touches.erase(watch.touches.begin(),
                      watch.touches.end() - static_cast<ptrdiff_t>(watch.unpruned));
  watch.touches.insert(watch.touches.begin(), pruned.begin(), pruned.end());

  int64_t pages = 0;
  for (const PageTouch& touch : pruned) pages += touch.pages;
  watch.sites.clear();
  if (pages * abi::kPageBytes < kLeastPageSite) return;
  CollectorContext& context = collector_.context();
  watch.stacks->Refresh();
  watch.sites = PageSites(context.engine, context.stacks, pruned, kMostPageSites);
  std::erase_if(watch.sites, [](const Site& site) { return site.live.bytes < kLeastPageSite; });
}

void FaultWatches::Prune(pid_t pid, Watch& watch) {
  if (watch.pruning.valid() && IsReady(watch.pruning)) {
    Pruned pruned = watch.pruning.get();
    const int64_t switches =
        pruned.context_switches - watch.charged_switches.value_or(pruned.context_switches);
    watch.charged_switches = pruned.context_switches;
    if (watch.recorder->is_on() && switches > 0)
      scheduler_.ChargeForFaults(
          pid, scheduler_.settings().trap_seconds * kTrapsPerIdleEvent * switches);
    KeepPruned(watch, pruned.touches);
  }
  const double now = MonotonicSeconds();
  if (watch.pruning.valid() ||
      now - watch.last_pruned < (watch.unpruned > 0 ? kPruningSeconds : kQuietPruningSeconds))
    return;
  // No probe tells of the libraries that it loads and unloads.
  if (watch.unpruned > 0) watch.process->Discover(/*held=*/false);
  watch.last_pruned = now;
  watch.unpruned = 0;
  watch.pruning = collector_.context().workers.Submit(
      [pid, touches = watch.touches, most = MostTouches(collector_.context())]() mutable {
        return Pruned{PruneTouches(ProcessDir(OldestLiveThread(pid)), std::move(touches), most),
                      CountContextSwitches(ProcessDir(pid))};
      });
}

void FaultWatches::PruneNow(Watch& watch) {
  CollectorContext& context = collector_.context();
  context.engine.touches().Drain();
  Collect(watch);
  context.dispatch_events();
  watch.pruning = {};
  watch.unpruned = 0;
  KeepPruned(watch, PruneTouches(ProcessDir(OldestLiveThread(watch.process->pid())), watch.touches,
                                 MostTouches(context)));
}

void FaultWatches::OnTick(const std::vector<pid_t>& growing, bool may_start) {
  if (collector_.context().engine.options().faults != Faults::kPicked) return;
  std::vector<pid_t> wanted;
  for (const pid_t pid : growing) {
    if (wanted.size() < kMostWatched && !refused_.contains(pid)) wanted.push_back(pid);
  }
  std::vector<pid_t> dropped;
  for (const auto& [pid, watch] : watches_) {
    if (std::ranges::count(wanted, pid) == 0) dropped.push_back(pid);
  }
  for (const pid_t pid : dropped) {
    const bool is_refused = refused_.contains(pid);
    Remove(pid);
    if (is_refused) refused_.insert(pid);
  }
  wanted.resize(std::min(wanted.size(), kMostStarted));
  const auto next =
      std::ranges::find_if(wanted, [&](pid_t pid) { return !watches_.contains(pid); });
  if (may_start && next != wanted.end() && !Start(*next).ok()) refused_.insert(*next);

  for (auto& [pid, watch] : watches_) {
    Collect(watch);
    Charge(pid, watch);
    Prune(pid, watch);
  }
}

void FaultWatches::AddSites(Process& process, bool is_last) {
  const auto entry = watches_.find(process.key.pid);
  if (entry == watches_.end()) return;
  if (is_last) PruneNow(entry->second);
  process.sites.insert(process.sites.end(), entry->second.sites.begin(), entry->second.sites.end());
  entry->second.stacks->AddTo(process);
}

std::vector<Lead> FaultWatches::LeadsFor(const WalkJob& job) {
  const auto entry = watches_.find(job.pid);
  const auto has_page = [](const Block& block) { return block.size >= abi::kPageBytes; };
  if (entry == watches_.end() || std::ranges::none_of(job.result.lost, has_page)) return {};
  Watch& watch = entry->second;
  Charge(job.pid, watch);
  PruneNow(watch);

  // An older fault may have been followed by one that went unseen.
  CollectorContext& context = collector_.context();
  std::vector<StackRef> stacks;
  std::map<StackId, uint32_t> numbers;
  std::vector<TouchedPage> pages;
  for (const PageTouch& touch : watch.touches) {
    const bool is_sampled = touch.address / abi::kPageBytes % abi::kPagesPerSample == 0;
    if (touch.time_ns < (is_sampled ? watch.samples_since_ns : watch.all_since_ns)) continue;
    const auto [number, is_new] = numbers.try_emplace(touch.stack);
    if (is_new) {
      const StackRef stack = StackOfFault(context.engine, context.stacks, touch.stack);
      number->second = std::ranges::find(stacks, stack) - stacks.begin();
      if (number->second == stacks.size()) stacks.push_back(stack);
    }
    pages.push_back({touch.address, number->second, touch.time_ns > job.began_ns});
  }
  TouchVerdicts verdicts = JudgeTouches(pages, job.result.lost);
  for (const uint32_t site : verdicts.reusing) watch.reusing.insert(stacks[site]);
  for (const auto& link : verdicts.likely_unless_reusing) {
    if (!watch.reusing.contains(stacks[link.first])) verdicts.likely.insert(link);
  }
  std::vector<Lead> leads;
  for (const auto& [site, group] : verdicts.likely) {
    if (!stacks[site]->frames.empty())
      leads.push_back(
          {.heap = kPagesHeap, .stack = stacks[site], .position = static_cast<uint32_t>(group)});
  }
  return leads;
}

}  // namespace mlbpf
