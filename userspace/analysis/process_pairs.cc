#include "analysis/process_pairs.h"

#include "absl/strings/str_cat.h"
#include "analysis/identity.h"

namespace mlbpf {
namespace {

// Takes out the processes that both snapshots list.
std::vector<Match<Process>> MatchSamePrograms(const Snapshot& before, const Snapshot& after,
                                              Matcher<Process>& matcher) {
  std::vector<Match<Process>> matches;
  for (Match<Process>& group :
       matcher.Take([](const Process& process) { return absl::StrCat(process.key.pid); })) {
    for (size_t i = group.after.size(); i-- > 0;) {
      const auto same = std::find_if(group.before.rbegin(), group.before.rend(), [&](auto* one) {
        return IsSameProgram({before, *one}, {after, *group.after[i]});
      });
      if (same == group.before.rend()) continue;
      matches.push_back({{*same}, {group.after[i]}});
      group.before.erase(std::next(same).base());
      group.after.erase(group.after.begin() + i);
    }
    matcher.PutBack(group);
  }
  return matches;
}

// In one trace, on one machine or beside a process that lives on, a worker that has replaced
// another is no later state of it.
bool AreSeparateRuns(const Snapshot& before, const Snapshot& after, Histories histories,
                     const std::vector<Match<Process>>& same) {
  if (histories == Histories::kOne && before.of_whole_machine && after.of_whole_machine) {
    return false;
  }
  if (before.trace_id == 0 || after.trace_id == 0) return true;
  return before.trace_id != after.trace_id &&
         std::ranges::all_of(same, [](const auto& match) { return match.newest().is_kernel(); });
}

void MatchCounterparts(bool has_one_each, Matcher<Process>& matcher,
                       std::vector<Match<Process>>& matches) {
  const auto program = [](const Process& process) { return process.exe + "\n" + process.command; };
  std::vector<Matcher<Process>::Key> keys = {program, &Process::command};
  // Two builds of a program often lie side by side under two names.
  if (has_one_each) keys.emplace_back([](const Process&) { return ""; });
  for (const auto& key : keys) {
    for (Match<Process>& group : matcher.Take(key)) {
      for (auto* side : {&group.before, &group.after}) std::ranges::sort(*side);
      PairOff(group, matches);
      matcher.PutBack(group);
    }
  }
}

}  // namespace

std::vector<Match<Process>> MatchProcesses(const Snapshot& before, const Snapshot& after,
                                           Histories histories) {
  Matcher<Process> matcher(before.processes, after.processes);
  std::vector<Match<Process>> matches = MatchSamePrograms(before, after, matcher);
  const bool are_separate_runs = AreSeparateRuns(before, after, histories, matches);
  if (are_separate_runs) {
    MatchCounterparts(before.processes.size() == 1 && after.processes.size() == 1, matcher,
                      matches);
  }
  for (const Process* process : matcher.rest().after) matches.push_back({{}, {process}});
  for (const Process* process : matcher.rest().before) {
    // It is no change that mlbpf has forgotten a process that had ended.
    if (are_separate_runs || !process->ended) matches.push_back({{process}, {}});
  }
  std::ranges::stable_sort(matches, {}, [](const Match<Process>& match) {
    return std::pair(match.after.empty(), &match.newest());
  });
  return matches;
}

}  // namespace mlbpf
