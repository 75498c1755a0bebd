// Each view of a process with 50,000 sites and a million blocks must draw within 2 s. The time runs
// from opening its link in Chromium until it is painted, with a server that has just started.
#include <algorithm>
#include <random>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/time/clock.h"
#include "store/history_writer.h"
#include "tests/bench/verdict.h"
#include "tests/support/browser.h"
#include "tests/support/capture.h"
#include "tests/support/snapshots.h"

namespace mlbpf::test {
namespace {

constexpr int kSites = 50'000;
constexpr int kBlocks = 1'000'000;
constexpr int kFunctions = 5'000;
constexpr int kSnapshots = 10;
constexpr double kMostSeconds = 2;

// Stacks of 10 to 30 frames, which branch more the farther they are from main.
std::vector<Site> ManySites(std::mt19937_64& random) {
  std::vector<NamedCall> calls;
  for (uint32_t i = 0; i < kFunctions; ++i) {
    calls.push_back({absl::StrFormat("billing::Handler%d::Process(Request const&)", i), i + 1});
  }
  const StackRef pool = StackOf(calls);
  std::vector<Site> sites;
  for (int i = 0; i < kSites; ++i) {
    Stack stack;
    for (int depth = 9 + static_cast<int>(random() % 21); depth >= 0; --depth) {
      const int choices = std::min(1 + depth * depth / 2, 160);
      stack.frames.push_back(pool->frames[160 * depth + random() % choices]);
    }
    sites.push_back(JudgedSite(std::make_shared<Stack>(stack), {}, Verdict::kReachable));
  }
  return sites;
}

void WriteHistory(const std::string& path) {
  std::mt19937_64 random(1);
  std::vector<Site> sites = ManySites(random);
  HistoryWriter writer = HistoryWriter::Open(path, std::nullopt).value();
  std::vector<Block> blocks;
  uint64_t address = 0x55d000000000;
  for (int number = 1; number <= kSnapshots; ++number) {
    for (int i = 0; i < kBlocks / kSnapshots; ++i) {
      const auto site = static_cast<uint32_t>(blocks.size() * 7919 % kSites);
      const Verdict verdict = site % 100 == 0 ? Verdict::kDefinitelyLost : Verdict::kReachable;
      const int64_t size = 16 << random() % 6;
      blocks.push_back({address, static_cast<uint64_t>(size), 0, SiteId{site}, 1, false, verdict});
      address += size + 16 + 64 * (random() % 4);
      ++sites[site].allocs;
      sites[site].live += {1, size};
      (*sites[site].verdicts)[verdict] += {1, size};
    }
    Process process = ProcessOf(sites);
    process.scanned = true;
    if (number == kSnapshots) process.blocks = blocks;
    Snapshot snapshot = SnapshotOf({std::move(process)});
    snapshot.time = absl::Now() + absl::Minutes(number - kSnapshots);
    writer.Append(snapshot, /*final=*/number == kSnapshots).value();
  }
}

struct View {
  std::string name;
  std::string state;
  std::string selector;  // It matches once the view is drawn.
  std::string text;      // What shows that all the data is in it.
};

int Main() {
  const TempDir scratch;
  const std::string history = scratch / "large.mlbpf";
  WriteHistory(history);
  const std::string process = "&process=4242.0";
  const View views[] = {
      {"processes", "", "tr[data-key]", "billing"},
      {"sites and graph", process, "section:has(.u-over) tr[data-key]", "of 50,000 shown"},
      {"diff of a range", process + "&from=2&to=9", "tr[data-key]", "of 50,000 shown"},
      {"flame graph", process + "&tab=flame&weight=allocations", "g.frame", "1,000,000 in all"},
      {"callers and callees", process + "&tab=trees&weight=allocations", ".tree", "1,000,000"},
      {"layout", process + "&tab=layout", "canvas.map", "in 1,000,000 blocks"}};
  printf("The web view of 50,000 sites and a million blocks, within %.0f s\n", kMostSeconds);
  Targets targets;
  for (const View& view : views) {
    const WebView web({history});
    const Outcome outcome = Execute(Scene("time", web.link() + view.state, view.selector));
    if (outcome.status != 0) throw std::runtime_error(outcome.err);
    const Json drawn = Json::parse(outcome.out);
    if (drawn.at("text").get<std::string>().find(view.text) == std::string::npos) {
      throw std::runtime_error(absl::StrCat(view.name, " lacks '", view.text, "': ", outcome.out));
    }
    const double seconds = drawn.at("seconds");
    targets.Check(seconds <= kMostSeconds, absl::StrFormat("%s, %.2f s", view.name, seconds));
  }
  return targets.status();
}

}  // namespace
}  // namespace mlbpf::test

int main() { return mlbpf::test::Main(); }
