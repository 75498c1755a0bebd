#include "analysis/suppressions.h"

#include <algorithm>
#include <map>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "analysis/frame_roles.h"
#include "analysis/inventories.h"
#include "analysis/summary.h"
#include "base/fd.h"
#include "model/enum_names.h"

namespace mlbpf {
namespace {

constexpr size_t kLargestFile = 4 << 20;

// Blocks that the runtimes hold only by pointers into their middle.
constexpr const char* kBuiltIn[] = {
    // glibc: the TLS vector of a thread whose stack the program gave it.
    "leak:^_dl_allocate_tls$",
    // glibc: the loader's table of libraries, in a static program.
    "leak:^_dl_find_object_update",
    // libstdc++: the chunks of its pooling allocators.
    "leak:^__gnu_cxx::__pool_alloc_base::_M_refill",
    "leak:^__gnu_cxx::__pool<*>::_M_reserve_block",
};

absl::Status BadRule(const std::string& origin, int line, const std::string& cause) {
  return WithHint(absl::InvalidArgumentError(absl::StrCat(origin, ":", line, ": ", cause)),
                  "A rule is leak:PATTERN, which matches a function, a source file or a library");
}

absl::StatusOr<std::string> ParseRule(absl::string_view rule, const std::string& origin, int line) {
  constexpr size_t kLongestQuote = 60;
  const std::string quote = absl::StrCat("\"", rule.substr(0, kLongestQuote), "\"");
  const char* prefix = absl::StartsWith(rule, kSiteRule) ? kSiteRule : kLeakRule;
  if (!absl::ConsumePrefix(&rule, prefix)) {
    return BadRule(origin, line, absl::StrCat(quote, " does not start with ", kLeakRule));
  }
  const std::string pattern(absl::StripLeadingAsciiWhitespace(rule));
  if (pattern.find_first_not_of("^$") == pattern.npos) {
    return BadRule(origin, line, quote + " has no pattern");
  }
  return prefix + pattern;
}

absl::StatusOr<std::vector<RuleLine>> SplitRuleLines(std::string_view text,
                                                     const std::string& origin) {
  std::vector<RuleLine> lines;
  int number = 0;
  for (absl::string_view line : absl::StrSplit(absl::string_view(text.data(), text.size()), '\n')) {
    ++number;
    // A lone CR ends a line too. Files that were joined have a byte-order mark in the middle.
    for (absl::string_view rule : absl::StrSplit(line, '\r')) {
      absl::ConsumePrefix(&rule, "\xef\xbb\xbf");
      for (const char* comment : {" #", "\t#"}) rule = rule.substr(0, rule.find(comment));
      rule = absl::StripAsciiWhitespace(rule);
      if (rule.empty() || rule.front() == '#') continue;
      if (rule.find('\0') != rule.npos) return BadRule(origin, number, "this is not UTF-8 text");
      lines.push_back({{rule.data(), rule.size()}, number});
    }
  }
  return lines;
}

std::string_view PatternOf(std::string_view rule) { return rule.substr(rule.find(':') + 1); }

bool MatchesStack(std::string_view rule, const Stack& stack) {
  const std::string_view pattern = PatternOf(rule);
  const auto matches_file = [&](const Frame& frame) {
    return frame.module && MatchesPattern(pattern, frame.module->path);
  };
  const auto matches_source = [&](const Location& location) {
    return MatchesPattern(pattern, location.function) || MatchesPattern(pattern, location.file);
  };
  if (rule.starts_with(kLeakRule)) {
    return std::ranges::any_of(stack.frames, [&](const auto& frame) {
      return matches_file(*frame) || std::ranges::any_of(frame->locations, matches_source);
    });
  }
  const std::vector<Call> calls = CallsAboveStart(stack);
  if (calls.empty()) return false;
  const Call& headline = calls[HeadlinePosition(calls)];
  return matches_file(*headline.frame) || matches_source(*headline.location);
}

// T is a Site or a BlockGroup.
template <typename T>
Amount LossesOf(const T& blocks) {
  Amount amount;
  if (!blocks.verdicts) return amount;
  for (Verdict verdict :
       {Verdict::kDefinitelyLost, Verdict::kIndirectlyLost, Verdict::kPossiblyLost}) {
    amount += (*blocks.verdicts)[verdict];
  }
  return amount;
}

// Lost blocks that a rule has suppressed by way of something else, by the position of their site or
// group.
using Covered = std::map<size_t, std::pair<int64_t, std::string>>;

void Cover(Covered& covered, auto position, const Amount& amount, const std::string& rule) {
  if (rule.empty()) return;
  auto& [blocks, by] = covered[static_cast<size_t>(position)];
  blocks += amount.blocks;
  by = rule;
}

// T is a Site or a BlockGroup.
template <typename T>
void SuppressCovered(const Covered& covered, std::vector<T>& all, Amount (*losses)(const T&)) {
  for (const auto& [position, cover] : covered) {
    if (position >= all.size() || !all[position].suppressed_by.empty()) continue;
    const int64_t lost = losses(all[position]).blocks;
    if (lost > 0 && cover.first >= lost) all[position].suppressed_by = cover.second;
  }
}

// As in LeakSanitizer, what a suppressed block holds is no leak of its own.
void SuppressOwnedSites(Process& process) {
  Covered covered;
  for (const Site& owner : process.sites) {
    for (const OwnedLoss& loss : owner.owned_losses)
      Cover(covered, loss.site, loss.amount, owner.suppressed_by);
  }
  SuppressCovered(covered, process.sites, Losses);
}

// Under a budget, a group's sites are a sample of all that lose its blocks.
bool MatchesAllSites(const std::string& rule, const Process& process, const BlockGroup& group) {
  return process.inventory->by_budget && !group.sites.empty() &&
         std::ranges::all_of(group.sites, [&](const GroupSite& share) {
           return share.site != kHiddenSite && MatchesStack(rule, *process.site(share.site).stack);
         });
}

// The same for rules of any format, which may differ from site to site.
std::string FindRuleForAllSites(const Suppressions& all, const Process& process,
                                const BlockGroup& group) {
  std::string rule;
  for (size_t i = 0; process.inventory->by_budget && i < group.sites.size(); ++i) {
    const SiteId site = group.sites[i].site;
    if (site == kHiddenSite) return "";
    rule = all.FindRule(*process.site(site).stack, Verdict::kDefinitelyLost);
    if (rule.empty()) break;
  }
  return rule;
}

// A site whose lost blocks are all of a suppressed type is suppressed with it.
void SuppressGroups(const Suppressions& all, const std::vector<std::string>& rules,
                    Process& process) {
  std::vector<BlockGroup>& groups = process.inventory->groups;
  Covered owned;
  Covered sites;
  for (BlockGroup& group : groups) {
    const auto match = std::ranges::find_if(rules, [&](const std::string& rule) {
      const std::string_view type = PatternOf(rule);
      return (rule.starts_with(kLeakRule) &&
              (MatchesPattern(type, group.type) || MatchesPattern(type, group.element))) ||
             MatchesAllSites(rule, process, group);
    });
    group.suppressed_by = LossesOf(group).blocks == 0 ? ""
                          : match != rules.end()      ? *match
                                                      : FindRuleForAllSites(all, process, group);
    for (const OwnedGroup& loss : group.owned)
      Cover(owned, loss.group, loss.amount, group.suppressed_by);
    for (const GroupSite& share : group.sites)
      Cover(sites, share.site, share.lost, group.suppressed_by);
  }
  SuppressCovered(owned, groups, LostIn);
  SuppressCovered(sites, process.sites, LostAt);
}

// Moves the blocks that have this verdict to a new site with the same stack.
Site& SplitOff(Process& process, SiteId id, Verdict verdict) {
  const SiteId new_id{static_cast<uint32_t>(process.sites.size())};
  Site& part = process.sites.emplace_back();
  Site& site = process.site(id);
  const Amount amount = std::exchange((*site.verdicts)[verdict], {});
  part = {site.heap, site.stack, amount.blocks, /*frees=*/0, amount.bytes, amount};
  part.estimated = site.estimated;
  part.uncertain = site.uncertain;
  part.verdicts.emplace()[verdict] = amount;
  site.allocs -= amount.blocks;
  site.allocated_bytes -= amount.bytes;
  AddTimes(site.live, amount, -1);
  if (verdict == Verdict::kDefinitelyLost) part.owned_losses.swap(site.owned_losses);
  for (size_t i = 0; verdict == Verdict::kIndirectlyLost && i < process.sites.size(); ++i) {
    for (OwnedLoss& loss : process.sites[i].owned_losses) {
      if (loss.site == id) loss.site = new_id;
    }
  }
  for (size_t i = 0; process.blocks && i < process.blocks->size(); ++i) {
    Block& block = (*process.blocks)[i];
    if (block.site == id && block.verdict == verdict) block.site = new_id;
  }
  return part;
}

}  // namespace

Amount Losses(const Site& site) { return LossesOf(site); }

bool MatchesPattern(std::string_view pattern, std::string_view name) {
  if (name.empty()) return false;
  bool tied = pattern.starts_with('^');
  if (tied) pattern.remove_prefix(1);
  const bool tied_to_end = pattern.ends_with('$');
  if (tied_to_end) pattern.remove_suffix(1);
  for (;; tied = false) {
    const size_t star = pattern.find('*');
    const std::string_view part = pattern.substr(0, star);
    if (star == pattern.npos && tied_to_end) return tied ? name == part : name.ends_with(part);
    const size_t found = name.find(part);
    if (found == name.npos || (tied && found != 0)) return false;
    if (star == pattern.npos) return true;
    name.remove_prefix(found + part.size());
    pattern.remove_prefix(star + 1);
  }
}

absl::Status Suppressions::Load(const std::string& path) {
  const absl::StatusOr<std::string> text = ReadFile(path, kLargestFile);
  if (!text.ok()) {
    return WithHint(absl::InvalidArgumentError(text.status().message()),
                    "Give --suppressions a text file of valgrind's rules, or with one leak:PATTERN "
                    "on each line");
  }
  return Parse(*text, path);
}

absl::Status Suppressions::Parse(std::string_view text, const std::string& origin) {
  ASSIGN_OR_RETURN(const std::vector<RuleLine> all, SplitRuleLines(text, origin));
  Suppressions more = *this;
  for (std::span lines(all); !lines.empty();) {
    if (const auto [rule, number] = lines.front(); rule != "{") {
      ASSIGN_OR_RETURN(more.rules_.emplace_back(),
                       ParseRule({rule.data(), rule.size()}, origin, number));
      lines = lines.subspan(1);
      continue;
    }
    ASSIGN_OR_RETURN(ValgrindRule rule, TakeValgrindRule(lines, origin));
    if (rule.check == ValgrindRule::Check::kOther) {
      ++more.skipped_;
    } else {
      more.valgrind_rules_.push_back(std::move(rule));
    }
  }
  *this = std::move(more);
  return absl::OkStatus();
}

std::string Suppressions::FindValgrindRule(const Stack& stack, Verdict verdict) const {
  if (valgrind_rules_.empty()) return "";
  const ValgrindStack frames(stack, ValgrindRule::Check::kLeak);
  const auto match = std::ranges::find_if(valgrind_rules_, [&](const ValgrindRule& rule) {
    return rule.kinds.contains(verdict) && frames.Matches(rule);
  });
  return match == valgrind_rules_.end() ? "" : match->label;
}

std::string Suppressions::FindRule(const Stack& stack, Verdict verdict) const {
  const auto matches = [&](std::string_view rule) {
    return verdict != Verdict::kReachable && MatchesStack(rule, stack);
  };
  if (const auto rule = std::ranges::find_if(rules_, matches); rule != rules_.end()) return *rule;
  if (const auto* rule = std::ranges::find_if(kBuiltIn, matches); rule != std::end(kBuiltIn))
    return *rule;
  return FindValgrindRule(stack, verdict);
}

std::string Suppressions::FindRule(const MemoryError& error) const {
  if (valgrind_rules_.empty() || error.heap != kMallocHeap ||
      error.kind == MemoryErrorKind::kOverflow) {
    return "";
  }
  const ValgrindStack frames(*error.stack, ValgrindRule::Check::kFree);
  const auto match = std::ranges::find_if(valgrind_rules_, [&](const ValgrindRule& rule) {
    return rule.check == ValgrindRule::Check::kFree && frames.Matches(rule);
  });
  return match == valgrind_rules_.end() ? "" : match->label;
}

bool Suppressions::NeedsStack(Verdict verdict) const {
  return (!rules_.empty() && verdict != Verdict::kReachable) ||
         std::ranges::any_of(valgrind_rules_, [&](const ValgrindRule& rule) {
           return rule.kinds.contains(verdict);
         });
}

void Suppressions::ApplyValgrindRules(Process& process, SiteId id) const {
  Site& site = process.site(id);
  const bool has_losses = Losses(site).blocks > 0;
  std::map<Verdict, std::string> matches;
  bool matches_all = true;
  for (const Verdict verdict : kJudgedVerdicts) {
    if ((*site.verdicts)[verdict].blocks == 0 || (verdict == Verdict::kReachable && has_losses))
      continue;
    const std::string rule = FindValgrindRule(*site.stack, verdict);
    if (!rule.empty()) matches[verdict] = rule;
    matches_all &= !rule.empty();
  }
  if (matches_all && !matches.empty()) {
    site.suppressed_by = matches.begin()->second;
    return;
  }
  for (const auto& [verdict, rule] : matches) SplitOff(process, id, verdict).suppressed_by = rule;
}

// The result counts those that an earlier call has removed too.
std::map<std::string, Amount> Suppressions::SuppressErrors(Process& process) const {
  std::map<std::string, Amount> amounts;
  for (const ValgrindRule& rule : valgrind_rules_) {
    const auto use = std::ranges::find(process.suppressions, rule.label, &SuppressionUse::rule);
    if (rule.check == ValgrindRule::Check::kFree && use != process.suppressions.end())
      amounts[rule.label] = use->amount;
  }
  std::erase_if(process.errors, [&](const MemoryError& error) {
    const std::string rule = FindRule(error);
    if (rule.empty()) return false;
    amounts[rule] += {error.count, error.count * static_cast<int64_t>(error.size.value_or(0))};
    return true;
  });
  return amounts;
}

void Suppressions::Apply(Process& process) const {
  std::map<std::string, Amount> amounts = SuppressErrors(process);
  process.suppressions.clear();
  if (!process.scanned && !(process.inventory && process.inventory->scanned)) {
    for (const auto& [rule, amount] : amounts) process.suppressions.push_back({rule, amount});
    return;
  }
  std::vector<std::string> rules = rules_;
  rules.insert(rules.end(), std::begin(kBuiltIn), std::end(kBuiltIn));
  for (Site& site : process.sites) {
    site.suppressed_by.clear();
    if (Losses(site).blocks == 0) continue;
    const auto match = std::ranges::find_if(
        rules, [&](const std::string& rule) { return MatchesStack(rule, *site.stack); });
    if (match != rules.end()) site.suppressed_by = *match;
  }
  for (uint32_t i = 0, count = process.sites.size(); i < count; ++i) {
    const Site& site = process.sites[i];
    if (site.verdicts && site.suppressed_by.empty() && !valgrind_rules_.empty())
      ApplyValgrindRules(process, SiteId{i});
  }
  if (process.inventory) SuppressGroups(*this, rules_, process);
  SuppressOwnedSites(process);

  for (const Site& site : process.sites) {
    if (!site.suppressed_by.empty()) amounts[site.suppressed_by] += Losses(site);
  }
  for (size_t i = 0; process.inventory && i < process.inventory->groups.size(); ++i) {
    // Its sites have counted the blocks that were traced.
    BlockGroup group = process.inventory->groups[i];
    const std::string rule = std::exchange(group.suppressed_by, "");
    if (!rule.empty()) amounts[rule] += UntracedLossIn(group);
  }
  for (const ValgrindRule& rule : valgrind_rules_) rules.push_back(rule.label);
  for (size_t i = 0; i < rules.size(); ++i) {
    const std::string& rule = rules[i];
    // A rule that is repeated counts where it first stands.
    const Amount amount = std::exchange(amounts[rule], {});
    if (i < rules_.size() || amount.blocks != 0) process.suppressions.push_back({rule, amount});
  }
}

}  // namespace mlbpf
