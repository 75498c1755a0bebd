#include "collector/past_verdicts.h"

#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include "absl/strings/str_cat.h"
#include "analysis/earlier_findings.h"
#include "base/clock.h"
#include "base/units.h"

namespace mlbpf {
namespace {

bool HasLostBlocks(const Site& site) {
  return site.verdicts && (*site.verdicts)[Verdict::kDefinitelyLost].blocks > 0;
}

}  // namespace

bool PastVerdicts::Keep(const Process& scanned, const std::vector<Block>& blocks,
                        absl::Duration started, bool is_late) {
  note_ = is_late ? scanned.scan_note : "";
  has_failed_ = is_late && scanned.scan_failed;
  untraced_ = is_late ? scanned.untraced : std::nullopt;
  if (!scanned.scanned) return false;
  std::set<StackRef> losing;
  for (const Site& site : sites_) {
    if (HasLostBlocks(site)) losing.insert(site.stack);
  }
  lost_.clear();
  std::ranges::copy_if(blocks, std::back_inserter(lost_), IsLost);
  sites_ = lost_.empty() && !is_late ? std::vector<Site>() : scanned.sites;
  started_ = started;
  is_late_ = is_late;
  return std::ranges::any_of(sites_, [&](const Site& site) {
    return HasLostBlocks(site) && !losing.contains(site.stack);
  });
}

std::vector<std::pair<uint64_t, StackRef>> PastVerdicts::LostBlocks() const {
  std::vector<std::pair<uint64_t, StackRef>> blocks;
  for (const Block& block : lost_) {
    if (block.site != kHiddenSite)
      blocks.emplace_back(block.address, sites_[static_cast<size_t>(block.site)].stack);
  }
  return blocks;
}

void PastVerdicts::RecallByBlock(std::vector<Block>& blocks, Process& process) const {
  for (const Block& lost : lost_) {
    const auto block = std::ranges::lower_bound(blocks, lost.address, {}, &Block::address);
    if (block == blocks.end() || block->address != lost.address || block->born_ns != lost.born_ns ||
        block->site == kHiddenSite) {
      continue;
    }
    block->verdict = lost.verdict;
    std::optional<Verdicts>& verdicts = process.site(block->site).verdicts;
    if (!verdicts) verdicts.emplace();
    (*verdicts)[lost.verdict] += {1, static_cast<int64_t>(block->size)};
    process.scanned = true;
  }
  AddNotes(process, /*only_losses=*/true);
}

void PastVerdicts::RecallBySite(Process& process) const {
  std::map<StackRef, const Verdicts*> earlier;
  for (const Site& site : sites_) {
    if (site.verdicts) earlier[site.stack] = &*site.verdicts;
  }
  for (Site& site : process.sites) {
    const auto found = earlier.find(site.stack);
    if (site.heap != kMallocHeap || found == earlier.end()) continue;
    Amount left = site.live;
    for (const Verdict verdict : {Verdict::kDefinitelyLost, Verdict::kIndirectlyLost,
                                  Verdict::kPossiblyLost, Verdict::kReachable}) {
      const Amount then = (*found->second)[verdict];
      const Amount now = {std::min(then.blocks, left.blocks), std::min(then.bytes, left.bytes)};
      if (now.blocks == 0 || (!is_late_ && !IsLost({.verdict = verdict}))) continue;
      if (!site.verdicts) site.verdicts.emplace();
      (*site.verdicts)[verdict] = now;
      left += {-now.blocks, -now.bytes};
      process.scanned = true;
    }
  }
  AddNotes(process, /*only_losses=*/!is_late_);
}

void PastVerdicts::AddNotes(Process& process, bool only_losses) const {
  CarryLossNotes(sites_, process);
  if (process.scanned && only_losses) {
    const bool has_doubts = std::ranges::any_of(process.sites, &Site::uncertain);
    absl::StrAppend(&process.scan_note, process.scan_note.empty() ? "" : "; ",
                    "the losses are those that an earlier scan ", has_doubts ? "found" : "proved");
  } else if (process.scanned) {
    process.scan_note =
        absl::StrCat("the verdicts are those of a scan that began ",
                     FormatTimeSpan(Uptime() - started_), " earlier, and newer blocks have none");
  }
  process.scan_failed |= has_failed_;
  if (untraced_) process.untraced = untraced_;
  if (!note_.empty()) absl::StrAppend(&process.scan_note, "; at the last scan: ", note_);
}

}  // namespace mlbpf
