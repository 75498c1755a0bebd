// The lines below a leak's heading, for the sites that share its headline.
#pragma once

#include <span>
#include <string>

#include "model/snapshot.h"
#include "report/options.h"
#include "report/ranking.h"

namespace mlbpf {

// The frames that the sites have in common, and beneath them what each caller adds up to.
std::string RenderCallers(const Process& process, std::span<const RankedSite> sites,
                          const ReportOptions& options);

// What their lost blocks hold, by the headlines of the sites that made it.
std::string RenderOwnedLosses(const Process& process, std::span<const RankedSite> sites,
                              const ReportOptions& options);

// The headline of a site that a size filter may hide.
std::string SiteHeadline(const Process& process, SiteId id);

}  // namespace mlbpf
