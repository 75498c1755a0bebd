// What is growing, and where, in words.
#pragma once

#include <string>

#include "model/snapshot.h"

namespace mlbpf {

// "+18 KiB/s", "+4.0 KiB/min", "+3 descriptors/h": in the shortest unit of time that suits.
std::string FormatByteRate(double bytes_per_second);
std::string FormatSiteRate(const Site& site);
// ", growing +18 KiB/s", or empty.
std::string GrowthSuffix(const Site& site);

// "growing +18 KiB/s in lost blocks", "sawtooth", or empty until there are enough snapshots.
std::string SummarizeGrowth(const Growth& growth);
// `lead` and "its cgroup is full in 3h", or empty if that is not known.
std::string DescribeTimeLeft(const Growth& growth, const char* lead);

// A paragraph with the rate, the time left and each place. Empty unless it is growing.
std::string RenderGrowth(const Growth& growth);
// What follows that for a process with a managed heap: that its growth is elsewhere, or, while it
// has no trend, what that heap has gained.
std::string RenderRuntimeGrowth(const Process& process);
// The same for the whole machine, led by an empty line.
std::string RenderMachineGrowth(const Machine& machine);
// A line with the command that names the kernel's sites. Empty unless its slab is growing.
std::string SuggestKernelHeap(const Machine& machine);

}  // namespace mlbpf
