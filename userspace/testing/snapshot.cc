#include <algorithm>
#include <ostream>
#include <span>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "mlbpf/testing.h"
#include "proc/stats.h"
#include "testing/errors.h"

namespace mlbpf::testing {
namespace {

constexpr size_t kSitesPrinted = 5;
constexpr size_t kFramesPrinted = 10;

bool Calls(const Site& site, const std::string& function) {
  return function.empty() || std::ranges::any_of(site.stack, [&](const Frame& frame) {
           return frame.function == function || frame.function.starts_with(function + "(") ||
                  frame.function.starts_with(function + "[abi:");
         });
}

int64_t Sum(const Snapshot& snapshot, const std::string& function, int64_t Site::*member) {
  if (!snapshot.sites) throw Error("this snapshot has no sites; take it with a Tracer");
  int64_t sum = 0;
  for (const Site& site : *snapshot.sites) {
    if (site.heap == "malloc" && Calls(site, function)) sum += site.*member;
  }
  return sum;
}

std::string KeyOf(const Site& site) {
  std::string key = site.heap;
  for (const Frame& frame : site.stack)
    absl::StrAppend(&key, "\n", frame.module, "+", frame.offset);
  return key;
}

std::vector<Site> Subtract(const std::vector<Site>& after, const std::vector<Site>& before) {
  std::map<std::string, Site> changes;
  for (const auto& [sites, sign] : {std::pair{&after, 1}, std::pair{&before, -1}}) {
    for (const Site& site : *sites) {
      Site& change = changes.try_emplace(KeyOf(site), Site{site.heap, site.stack}).first->second;
      for (const auto member :
           {&Site::live_blocks, &Site::live_bytes, &Site::lost_blocks, &Site::lost_bytes}) {
        change.*member += sign * site.*member;
      }
    }
  }
  std::vector<Site> sites;
  for (auto& [key, site] : changes) {
    if (site.live_blocks || site.live_bytes || site.lost_blocks || site.lost_bytes) {
      sites.push_back(std::move(site));
    }
  }
  std::ranges::stable_sort(sites, std::greater(), &Site::live_bytes);
  return sites;
}

// Names come from the tested program, and must not send control codes to a terminal.
std::string Describe(const Frame& frame) {
  std::string text = frame.function.empty()
                         ? absl::StrCat(frame.module, "+0x", absl::Hex(frame.offset))
                         : frame.function;
  if (!frame.file.empty()) absl::StrAppend(&text, "  ", frame.file, ":", frame.line);
  return absl::CHexEscape(text);
}

void Print(std::ostream& out, const Site& site) {
  out << "\n  " << site.live_bytes << " bytes in " << site.live_blocks << " blocks of heap "
      << absl::CHexEscape(site.heap) << ", " << site.lost_bytes << " bytes of them lost";
  // Containers bury their caller under frames that say nothing.
  auto frame = std::ranges::find_if(site.stack, [](const Frame& frame) {
    return !frame.file.starts_with("/usr/include/") && !frame.function.starts_with("operator new");
  });
  if (frame == site.stack.end()) frame = site.stack.begin();
  for (size_t i = 0; i < kFramesPrinted && frame != site.stack.end(); ++i) {
    out << "\n    " << Describe(*frame++);
  }
}

}  // namespace

int64_t Snapshot::figure(const std::string& figure_name) const {
  const auto found = figures.find(figure_name);
  if (found != figures.end()) return found->second;
  std::string known;
  for (const auto& [known_name, value] : figures) known += " " + known_name;
  throw Error("no figure is named " + figure_name + "; this snapshot has:" + known);
}

int64_t Snapshot::memory_bytes() const {
  return figure("anon_bytes") + figure("swap_bytes") + figure("shared_bytes");
}

int64_t Snapshot::live_bytes(const std::string& function) const {
  return Sum(*this, function, &Site::live_bytes);
}

int64_t Snapshot::lost_bytes(const std::string& function) const {
  if (!why_unjudged.empty()) throw Error("cannot tell what is lost: " + why_unjudged);
  return Sum(*this, function, &Site::lost_bytes);
}

Snapshot TakeSnapshot(pid_t pid) {
  const ProcessStats figures = ValueOrThrow(ReadProcessStats(ProcessDir(pid)));
  Snapshot snapshot = {.pid = pid, .seconds = absl::ToUnixMicros(absl::Now()) / 1e6};
  for (const auto& [name, member] : kProcessFields) snapshot.figures[name] = figures.*member;
  return snapshot;
}

Snapshot operator-(const Snapshot& after, const Snapshot& before) {
  if (after.sites.has_value() != before.sites.has_value()) {
    throw Error("only one of the two snapshots has sites; take both with the Tracer, or neither");
  }
  Snapshot change = {
      .pid = after.pid,
      .seconds = after.seconds - before.seconds,
      .why_unjudged = after.why_unjudged.empty() ? before.why_unjudged : after.why_unjudged};
  for (const auto& [name, value] : after.figures) {
    if (before.figures.contains(name)) change.figures[name] = value - before.figure(name);
  }
  if (after.sites) change.sites = Subtract(*after.sites, *before.sites);
  return change;
}

std::ostream& operator<<(std::ostream& out, const Snapshot& snapshot) {
  out << "pid " << snapshot.pid;
  for (const auto& [name, value] : snapshot.figures) {
    if (value != 0 && !name.starts_with("peak_"))
      out << ", " << absl::CHexEscape(name) << " " << value;
  }
  if (!snapshot.sites) return out;
  // A small leak must not be hidden behind large caches.
  std::vector<const Site*> sites;
  for (const Site& site : *snapshot.sites) sites.push_back(&site);
  std::stable_partition(sites.begin(), sites.end(),
                        [](const Site* site) { return site->lost_blocks > 0; });
  const size_t shown = std::min(sites.size(), kSitesPrinted);
  for (const Site* site : std::span(sites).first(shown)) Print(out, *site);
  if (shown < sites.size()) out << "\n  and " << sites.size() - shown << " more sites";
  return out << "\n";
}

}  // namespace mlbpf::testing
