// Snapshots made by hand, for tests of what reads them.
#pragma once

#include <string>
#include <vector>

#include "model/snapshot.h"

namespace mlbpf::test {

struct NamedCall {
  std::string function;
  uint32_t line = 1;
};

// Innermost first, in billing.cc of /usr/bin/billing. A frame's offset follows from its call and
// the build, as it would from a compiler.
StackRef StackOf(const std::vector<NamedCall>& calls, const std::string& build_id = "9f2c");

Site SiteOf(StackRef stack, Amount live, const std::string& heap = kMallocHeap);
// The same with one verdict on all its blocks.
Site JudgedSite(StackRef stack, Amount live, Verdict verdict);

// "billing", pid 4242, with totals that agree with the sites.
Process ProcessOf(std::vector<Site> sites);
Snapshot SnapshotOf(std::vector<Process> processes);

// Every field of the model has a value other than its default somewhere in it.
Snapshot FullSnapshot();

}  // namespace mlbpf::test
