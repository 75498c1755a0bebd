// An inventory as text. All that comes out is printable.
#pragma once

#include <string>
#include <utility>
#include <vector>

#include "analysis/outcome.h"
#include "model/block.h"
#include "model/inventory.h"
#include "model/snapshot.h"
#include "report/options.h"

namespace mlbpf {

// Those that are told as a leak, largest first.
std::vector<const BlockGroup*> LeakingGroups(const Inventory& inventory);

// The first line of the report on an inspected process.
std::string RenderInspectedVerdict(const Process& process, const Outcome& outcome);

// The resident anonymous memory, by what it is used for.
using MemoryParts = std::vector<std::pair<const char*, int64_t>>;
MemoryParts SplitMemory(const Inventory& inventory);

// The inventory's note, and if it has verdicts, one line on where the memory is.
std::string RenderMemoryUse(const Inventory& inventory);

// The paragraphs on losses, holders and the largest groups. `see_all` is what lists the rest.
std::string RenderInventory(const Process& process, const ReportOptions& options,
                            const std::string& see_all);

// For a process of a diff: the groups and holders that changed.
std::string RenderInventoryChange(const Inventory& change, const ReportOptions& options);

// "39 MiB in 40,000 billing::Voucher"
std::string DescribeGroup(const BlockGroup& group, Amount amount, bool sign = false);

// "116 MiB by g_baskets, a std::unordered_map of 40,000 billing::Basket"
std::string DescribeHolder(const Holder& holder, bool sign = false);

}  // namespace mlbpf
