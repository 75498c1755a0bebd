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
  if (rule.find('\0') != rule.npos) return BadRule(origin, line, "this is not UTF-8 text");
  if (rule == "{") {
    return BadRule(origin, line, "this is valgrind's format; mlbpf reads LeakSanitizer's");
  }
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

// A site whose lost blocks are all of a suppressed type is suppressed with it.
void SuppressGroups(const std::vector<std::string>& rules, Process& process) {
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
    group.suppressed_by = match == rules.end() || LossesOf(group).blocks == 0 ? "" : *match;
    for (const OwnedGroup& loss : group.owned)
      Cover(owned, loss.group, loss.amount, group.suppressed_by);
    for (const GroupSite& share : group.sites)
      Cover(sites, share.site, share.lost, group.suppressed_by);
  }
  SuppressCovered(owned, groups, LostIn);
  SuppressCovered(sites, process.sites, LostAt);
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
                    "Give --suppressions a text file with one leak:PATTERN on each line");
  }
  return Parse(*text, path);
}

absl::Status Suppressions::Parse(std::string_view text, const std::string& origin) {
  std::vector<std::string> rules;
  int number = 0;
  const absl::string_view whole(text.data(), text.size());
  for (absl::string_view line : absl::StrSplit(whole, '\n')) {
    ++number;
    // A lone CR ends a line too. Files that were joined have a byte-order mark in the middle.
    for (absl::string_view rule : absl::StrSplit(line, '\r')) {
      absl::ConsumePrefix(&rule, "\xef\xbb\xbf");
      for (const char* comment : {" #", "\t#"}) rule = rule.substr(0, rule.find(comment));
      rule = absl::StripAsciiWhitespace(rule);
      if (rule.empty() || rule.front() == '#') continue;
      ASSIGN_OR_RETURN(rules.emplace_back(), ParseRule(rule, origin, number));
    }
  }
  rules_.insert(rules_.end(), rules.begin(), rules.end());
  return absl::OkStatus();
}

void Suppressions::Apply(Process& process) const {
  process.suppressions.clear();
  if (!process.scanned && !(process.inventory && process.inventory->scanned)) return;
  std::vector<std::string> rules = rules_;
  rules.insert(rules.end(), std::begin(kBuiltIn), std::end(kBuiltIn));
  for (Site& site : process.sites) {
    site.suppressed_by.clear();
    if (Losses(site).blocks == 0) continue;
    const auto match = std::ranges::find_if(
        rules, [&](const std::string& rule) { return MatchesStack(rule, *site.stack); });
    if (match != rules.end()) site.suppressed_by = *match;
  }
  if (process.inventory) SuppressGroups(rules_, process);
  SuppressOwnedSites(process);

  std::map<std::string, Amount> amounts;
  for (const Site& site : process.sites) {
    if (!site.suppressed_by.empty()) amounts[site.suppressed_by] += Losses(site);
  }
  for (size_t i = 0; process.inventory && i < process.inventory->groups.size(); ++i) {
    // Its sites have counted the blocks that were traced.
    BlockGroup group = process.inventory->groups[i];
    const std::string rule = std::exchange(group.suppressed_by, "");
    if (!rule.empty()) amounts[rule] += UntracedLossIn(group);
  }
  for (size_t i = 0; i < rules.size(); ++i) {
    const std::string& rule = rules[i];
    // A rule that is repeated counts where it first stands.
    const Amount amount = std::exchange(amounts[rule], {});
    if (i < rules_.size() || amount.blocks != 0) process.suppressions.push_back({rule, amount});
  }
}

}  // namespace mlbpf
