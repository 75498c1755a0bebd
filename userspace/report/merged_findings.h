// The findings of many processes, with those of one kind at one line merged. The summary of a
// suite, the SARIF and the JUnit are all made from them.
#pragma once

#include <set>
#include <span>
#include <string>
#include <vector>

#include "analysis/outcome.h"
#include "model/snapshot.h"
#include "report/options.h"

namespace mlbpf {

// It points into the processes.
struct MergedFinding {
  std::string kind;  // As in Outcome::findings, or "possible-leak", "reachable" or "unfreed".
  std::string heap = kMallocHeap;
  Amount amount;    // An error has only its count here, as the blocks.
  Amount indirect;  // What hangs from those blocks.
  std::vector<const Process*> processes;

  // These are of the first process, and each may be null.
  const Stack* stack = nullptr;
  const MemoryError* error = nullptr;
  const BlockGroup* group = nullptr;

  // It is the same in another build, unless the function or its file is renamed, or the findings
  // within that function change their order.
  std::string fingerprint;
};

// Errors come first, then the largest. What is no finding by default is listed if `fail_on` has it.
std::vector<MergedFinding> MergeFindings(std::span<const Process* const> processes,
                                         const std::set<FailOn>& fail_on = {});
std::vector<const Process*> PointersToProcesses(const Snapshot& snapshot);

// "LEAK  1.6 KiB in 100 blocks, nothing points to them"
std::string HeadingOf(const MergedFinding& finding);
// That, the processes and the stacks.
std::string RenderMergedFinding(const MergedFinding& finding, const ReportOptions& options);

// What a report on a suite says in place of a paragraph for each of those processes. It is empty
// unless two of them have a finding or a suppression in common.
std::string RenderSuite(std::span<const Process* const> processes, const ReportOptions& options,
                        const std::string& see_all);

}  // namespace mlbpf
