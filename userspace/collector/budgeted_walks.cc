#include "collector/budgeted_walks.h"

#include <sys/types.h>

#include <algorithm>
#include <cstdint>
#include <iterator>
#include <map>
#include <memory>
#include <utility>
#include <vector>

#include "analysis/explanation.h"
#include "analysis/inventories.h"
#include "analysis/urgency.h"
#include "base/clock.h"
#include "base/file_identity.h"
#include "base/worker_pool.h"
#include "budget/action.h"
#include "budget/constants.h"
#include "budget/scheduler.h"
#include "collector/aimed_window.h"
#include "collector/collector.h"
#include "collector/monitored_process.h"
#include "collector/options.h"
#include "collector/probe_periods.h"
#include "collector/site_finder.h"
#include "collector/walk_job.h"
#include "model/block.h"
#include "model/footprint.h"
#include "model/inventory.h"
#include "model/snapshot.h"
#include "probes/probed_process.h"

namespace mlbpf {
namespace {

constexpr size_t kMostWalksAtOnce = 3;
constexpr size_t kMostKnownLost = 100'000;

int64_t CountNamedLosses(const Inventory& inventory) {
  int64_t count = 0;
  for (const BlockGroup& group : inventory.groups) {
    if (UntracedLossIn(group).blocks > 0) count += std::ssize(group.sites);
  }
  return count;
}

}  // namespace

BudgetedWalks::BudgetedWalks(Collector& collector, BudgetScheduler& scheduler,
                             ProbePeriods& periods, MonitoredProcesses& processes)
    : collector_(collector),
      context_(collector.context()),
      scheduler_(scheduler),
      periods_(periods),
      processes_(processes),
      walks_(context_.options.scan && !context_.options.never_walks),
      schedule_(scheduler.settings().share, scheduler.settings().processors, MonotonicSeconds()) {}

BudgetedWalks::~BudgetedWalks() {
  for (const RunningWalk& walk : running_) walk.job->is_cancelled = true;
}

void BudgetedWalks::Add(pid_t pid, Footprint size, double born) {
  schedule_.AddProcess(pid, size, born);
  SetWindowUse(pid);
}

void BudgetedWalks::Remove(pid_t pid) {
  for (const RunningWalk& walk : running_) {
    if (walk.job->pid != pid || walk.job->is_cancelled.exchange(true)) continue;
    schedule_.NoteEnded(pid, /*has_question=*/false, MonotonicSeconds());
  }
  schedule_.RemoveProcess(pid);
  faults_.Remove(pid);
  walked_.erase(pid);
  asked_for_window_.erase(pid);
}

bool BudgetedWalks::MayWalk(pid_t pid) const {
  return walks_ && scheduler_.StateOf(pid).rule != ProbeRule::kExcluded;
}

bool BudgetedWalks::HasRoom() const {
  return running_.size() < (context_.options.walk_bytes == INT64_MAX ? kMostWalksAtOnce : 1);
}

void BudgetedWalks::SetWindowUse(pid_t pid) {
  WindowUse use = walks_ ? WindowUse::kLine : WindowUse::kEverything;
  if (const auto entry = walked_.find(pid); entry != walked_.end() && entry->second.explanation) {
    const Inventory& inventory = entry->second.explanation->inventory;
    const SiteFinder::Aim& aim = entry->second.aim;
    use = !inventory.scanned || !inventory.unwalked.empty() ? WindowUse::kEverything
          : aim.has_question                                ? WindowUse::kLine
          : aim.wants_proof                                 ? WindowUse::kProof
                                                            : WindowUse::kNothing;
  }
  scheduler_.SetWindowUse(pid, use);
}

void BudgetedWalks::Start(pid_t pid, AimedWindow window) {
  const CollectorOptions& options = context_.options;
  const std::shared_ptr<WalkJob> job(
      new WalkJob{pid,
                  context_.engine.files().reader(),
                  context_.symbolizer,
                  {.read_swap = options.read_swap,
                   .registers = context_.registers.ok() ? context_.registers->get() : nullptr,
                   .most_bytes = options.walk_bytes},
                  context_.timeouts.scan,
                  walked_[pid].known_lost,
                  std::move(window)});
  if (periods_.IsTraced(pid)) {
    const ProbedProcess& probed = *periods_.ProbesOf(pid);
    job->records.emplace(
        WalkJob::Records{context_.engine.records(), probed.program(), probed.epoch()});
  }
  schedule_.NoteStarted(pid, MonotonicSeconds());
  scheduler_.AskForAimedWindow(pid, 0);
  asked_for_window_.erase(pid);
  running_.push_back({job, context_.workers.Submit([job] { RunWalk(*job); })});
}

void BudgetedWalks::Advance() {
  for (auto& [pid, window] : periods_.TakeAimedWindows()) {
    if (asked_for_window_.contains(pid) && MayWalk(pid)) Start(pid, std::move(window));
  }
}

bool BudgetedWalks::AwaitsWindow(pid_t pid, double since, double now) {
  const auto entry = walked_.find(pid);
  // Its window may not come at all while the machine's budget is overdrawn.
  if (entry == walked_.end() || entry->second.aim.seconds == 0 || now - since > 2 * kLongestSaving)
    return false;
  processes_.at(pid).aims = entry->second.aim.sizes;
  return scheduler_.AskForAimedWindow(pid, entry->second.aim.seconds);
}

void BudgetedWalks::OnTick() {
  CollectEnded();
  const double now = MonotonicSeconds();
  const bool is_short = !context_.engine.shortages().Current().empty();
  std::map<pid_t, double> asked = std::exchange(asked_for_window_, {});
  for (const auto& [pid, is_routine] :
       schedule_.OnTick(now, [&](pid_t one) { return !is_short && MayWalk(one); })) {
    if (!HasRoom()) break;
    const double since = asked.contains(pid) ? asked.extract(pid).mapped() : now;
    if (!is_routine && AwaitsWindow(pid, since, now)) {
      asked_for_window_[pid] = since;
    } else {
      Start(pid);
    }
  }
  for (const auto& [pid, since] : asked) scheduler_.AskForAimedWindow(pid, 0);

  std::vector<pid_t> growing = schedule_.Growing();
  std::erase_if(growing, [&](pid_t pid) {
    return is_short || scheduler_.StateOf(pid).rule == ProbeRule::kExcluded;
  });
  const double cpu_at_start = ThreadCpuSeconds();
  faults_.OnTick(growing, schedule_.HasAllowance());
  schedule_.Charge(ThreadCpuSeconds() - cpu_at_start);
}

void BudgetedWalks::CollectEnded() {
  for (RunningWalk& walk : std::exchange(running_, {})) {
    if (!IsReady(walk.done)) {
      running_.push_back(std::move(walk));
      continue;
    }
    for (const FileIdentity& file : walk.job->files) {
      if (!context_.engine.files().IsOpen(file)) context_.background_symbolizer.Release(file);
    }
    if (walk.job->is_cancelled) continue;
    const pid_t pid = walk.job->pid;
    if (!walk.job->result.process.ended) TakeResult(*walk.job);
    schedule_.NoteEnded(pid, walked_[pid].aim.has_question, MonotonicSeconds());
    SetWindowUse(pid);
  }
}

void BudgetedWalks::TakeResult(const WalkJob& job) {
  const MonitoredProcess& monitored = processes_.at(job.pid);
  Walked& walked = walked_[job.pid];
  const Inventory& inventory = *job.result.process.inventory;
  const Explanation before = walked.explanation.value_or(Explanation());
  walked.runtime = job.result.process.runtime;
  if (!inventory.scanned) {
    walked.aim = {};
    walked.explanation = Explain(&before, inventory, {});
    return;
  }
  const double age = static_cast<double>(job.result.surveyed_ns) / 1e9 - schedule_.BirthOf(job.pid);
  std::vector<Lead> leads = ProvenLeads(job, monitored.proven_blocks, context_.stacks);
  std::ranges::move(walked.finder.TakeWalk(job, age, static_cast<double>(monitored.cpu_ns) / 1e9),
                    std::back_inserter(leads));
  std::ranges::move(faults_.LeadsFor(job), std::back_inserter(leads));
  const Explanation& after = walked.explanation.emplace(Explain(&before, inventory, leads));
  walked.aim = walked.finder.AimAt(after);
  walked.unjudged = job.result.process.untraced;
  walked.known_lost.clear();
  if (job.result.lost.size() <=
      std::min<uint64_t>(kMostKnownLost, context_.options.walk_bytes >> 12)) {
    for (const Block& block : job.result.lost) walked.known_lost.push_back(block.address);
  }
  has_news_ |= CountNamedLosses(after.inventory) > CountNamedLosses(before.inventory) ||
               (UntracedLossIn(after.inventory).bytes >= kLargeLoss &&
                UntracedLossIn(before.inventory).bytes < kLargeLoss);
}

void BudgetedWalks::WalkAll() {
  std::vector<pid_t> waiting;
  for (const auto& [pid, monitored] : processes_) {
    if (MayWalk(pid) && schedule_.NeedsWalk(pid)) waiting.push_back(pid);
  }
  while (!running_.empty() || !waiting.empty()) {
    for (; !waiting.empty() && HasRoom(); waiting.pop_back()) Start(waiting.back());
    context_.options.waiter.Await(running_.front().done, absl::InfiniteDuration());
    CollectEnded();
  }
}

void BudgetedWalks::AddTo(Process& process, bool is_last) {
  faults_.AddSites(process, is_last);
  const auto entry = walked_.find(process.key.pid);
  if (entry == walked_.end() || !entry->second.explanation) return;
  AddExplanation(*entry->second.explanation, process);
  if (process.runtime.empty()) process.runtime = entry->second.runtime;
  // The walk has judged the blocks that are older than the probes, but not what has come since.
  constexpr int64_t kLittleGrowth = 4 << 20;
  if (WasWalked(process) && entry->second.unjudged &&
      process.os.anon_bytes - process.inventory->memory.total() < kLittleGrowth) {
    process.untraced = entry->second.unjudged;
  }
}

void BudgetedWalks::Recall(const Process& earlier) {
  if (walks_ && earlier.has_budgeted_walk())
    walked_[earlier.key.pid].explanation = ExplanationIn(earlier);
}

}  // namespace mlbpf
