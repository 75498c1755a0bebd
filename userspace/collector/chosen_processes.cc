#include "collector/chosen_processes.h"

#include <sys/types.h>

#include <algorithm>

#include "model/snapshot.h"
#include "proc/identity.h"
#include "proc/process_dir.h"

namespace mlbpf {

ChosenBy ChosenProcesses::Choose(pid_t pid) {
  if (const auto known = chosen_.find(pid); known != chosen_.end()) return known->second;
  const bool is_named = std::ranges::count(selection_.pids, pid) != 0 && met_.insert(pid).second;
  if (is_named || selection_.Matches(ProcessDir(pid))) {
    has_matched_ = true;
    return chosen_[pid] = ChosenBy::kUser;
  }
  const pid_t parent = ParentOf(pid);
  if (parent < 1 || Choose(parent) == ChosenBy::kNobody) return ChosenBy::kNobody;
  return chosen_[pid] = ChosenBy::kParent;
}

void ChosenProcesses::ForgetEnded() {
  std::erase_if(chosen_, [](const auto& entry) { return OldestLiveThread(entry.first) == 0; });
}

}  // namespace mlbpf
