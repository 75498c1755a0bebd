// The part of BudgetScheduler that shares out the slots for processes that are traced all the time.
#include <algorithm>
#include <bit>
#include <climits>
#include <cstdint>
#include <functional>
#include <tuple>
#include <utility>
#include <vector>

#include "budget/constants.h"
#include "budget/scheduler.h"

namespace mlbpf {

int BudgetScheduler::max_probed() const {
  if (settings_.max_probed) return *settings_.max_probed;
  if (!settings_.uses_perf_uprobes) return kMaxProbedWithMulti;
  return settings_.is_mips ? kMaxProbedOnMips : kMaxProbedWithPerf;
}

int BudgetScheduler::FreeSlots() const {
  const auto pinned = std::ranges::count_if(traced_, &Account::is_pinned);
  const int slots =
      std::min(max_probed(), affordable_) - static_cast<int>(std::ssize(traced_) - pinned);
  return HasRoomForProbes() ? slots : std::min(slots, 0);
}

bool BudgetScheduler::HasRoomForProbes() const {
  if (!settings_.uses_perf_uprobes || settings_.max_probed) return true;
  size_t probes = 0;
  for (const Account* process : traced_) probes += process->is_pinned() ? 0 : process->probes;
  return probes < kMostPerfProbes;
}

// Saving snapshots and answering clients come before probes.
void BudgetScheduler::FitToResources(Resources resources) {
  if (resources.is_short) {
    affordable_ = std::max(std::min(max_probed(), affordable_) - FreeSlots() - 1, 0);
    next_raise_ = now_ + kShortagePause;
  } else if (IsShort() && now_ >= next_raise_) {
    affordable_ = resources.was_short_lately ? affordable_ + 1 : INT_MAX;
    next_raise_ = now_ + kShortagePause;
  }
}

// After pinning comes growth, in steps of sixteen times so that near equals take turns. Then comes
// whether it runs at all.
std::tuple<bool, int, bool> BudgetScheduler::PriorityOf(const Account& process) const {
  const auto units = static_cast<uint64_t>(process.recent_growth / kLeastGrowthBytes);
  return {process.is_pinned(), (std::bit_width(units) + 3) / 4,
          process.last_ran > 0 && now_ - process.last_ran < kShortestTurn};
}

void BudgetScheduler::FillSlots(std::vector<Account*> waiting) {
  const size_t pinned = std::ranges::count_if(waiting, &Account::is_pinned);
  const size_t best = std::min(waiting.size(), pinned + max_probed());
  std::ranges::partial_sort(waiting, waiting.begin() + static_cast<ptrdiff_t>(best), std::greater(),
                            [&](const Account* process) {
                              return std::pair(PriorityOf(*process), -process->last_probed);
                            });
  waiting.resize(best);

  std::vector<Account*> budgeted = traced_;
  std::erase_if(budgeted, std::mem_fn(&Account::is_pinned));
  std::ranges::sort(budgeted, std::greater(), [&](const Account* process) {
    return std::pair(PriorityOf(*process), process->period.began);
  });
  int slots = FreeSlots();
  for (; slots < 0; ++slots, budgeted.pop_back()) Detach(*budgeted.back());

  starting_.clear();
  for (const Account* process : waiting) {
    if (!process->is_pinned()) {
      if (machine_.is_overdrawn() || attaching_.is_overdrawn()) break;
      if (slots == 0 && !budgeted.empty() && Displace(*budgeted.back(), *process)) ++slots;
      if (slots-- == 0) break;
    }
    starting_.push_back(process->pid);
  }
  std::ranges::reverse(starting_);
}

bool BudgetScheduler::Displace(Account& weakest, const Account& candidate) {
  const auto priority = PriorityOf(candidate);
  const bool is_awake = std::get<2>(priority);
  const bool has_had_its_turn = now_ - weakest.period.began > kShortestTurn;
  const bool is_next = priority == PriorityOf(weakest) && is_awake && has_had_its_turn;
  if (now_ < next_rotation_ || (priority <= PriorityOf(weakest) && !is_next)) return false;
  Detach(weakest);
  next_rotation_ = now_ + kRotationPause;
  return true;
}

}  // namespace mlbpf
