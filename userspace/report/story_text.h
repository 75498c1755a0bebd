// The story of a process's growth in a few lines, which every output tells alike. All that comes
// out is printable.
//
//   GREW  79 MiB in 2m10s: 31 MiB lost, 45 MiB held, 2.0 MiB free, 1.0 MiB unexplained
//     lost  +31 MiB in +31 blocks of 1.0 MiB, likely from resize (image.c:88)
//     held  +45 MiB by g_cache, likely from remember (cache.cc:12)
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "model/inventory.h"
#include "model/snapshot.h"

namespace mlbpf {

// The first line says how much it grew, how that splits up, and when memory runs out. The others
// name the types, holders and lines. Without a walk, they name who touched the new memory. There
// are none if it has hardly changed.
std::vector<std::string> StoryOf(const Process& process);
// The same, with each line behind `indent`, and those that name something a little further.
std::string RenderStory(const Process& process, std::string_view indent = "");

// ", likely from parse (config.c:31) and 2 more sites", or empty.
std::string DescribeSites(const Process& process, const std::vector<GroupSite>& sites);

// Whether that story has a site that fills a holder, or that touches fresh memory.
bool StoryNamesGrowingSite(const Process& process);

}  // namespace mlbpf
