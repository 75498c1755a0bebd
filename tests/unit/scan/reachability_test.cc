#include "scan/reachability.h"

#include <rapidcheck.h>

#include <random>
#include <set>

#include "analysis/replaced_blocks.h"
#include "gtest/gtest.h"

namespace mlbpf {
namespace {

using enum Verdict;

// Words by address, handed out in pages that are small enough to cut blocks.
class FakeProcess : public ScanTarget, public MemoryReader {
 public:
  static constexpr uint64_t kPage = 64;
  static constexpr AddressRange kLowRoots = {0x1000, 0x1100};
  static constexpr AddressRange kHeap = {0x10000000, 0x70000000};
  static constexpr AddressRange kHighRoots = {0x7f000000, 0x7f000100};

  absl::StatusOr<PassView> Look() override {
    ++looks;
    if (before_look) before_look();
    Roots roots = {
        {{kLowRoots, RootKind::kGlobal}, {kHeap, heap_kind}, {kHighRoots, RootKind::kStack}},
        {{RootKind::kRegister, "", registers}}};
    return PassView{roots, {std::shared_ptr<void>(), this}};
  }
  absl::StatusOr<std::optional<PassView>> LookAgain() override { return std::nullopt; }
  absl::StatusOr<bool> StoodStill() override { return still; }
  absl::StatusOr<std::vector<Block>> Drain() override { return live.value_or(blocks); }
  uint64_t Pause() override { return 0; }
  std::string Describe(const RootPointer& root) override { return std::to_string(root.address); }

  absl::Status ForEachPiece(AddressRange range, Visitor visit) override {
    std::set<uint64_t> pages;
    for (const auto& [address, word] : words) {
      if (range.Contains(address)) pages.insert(address & -kPage);
    }
    for (uint64_t page : pages) {
      if (page == unreadable) return absl::DataLossError("unreadable");
      if (before_page) before_page();
      const uint64_t start = std::max(page, range.start);
      std::vector<uint8_t> bytes;
      for (uint64_t at = start; at < std::min(page + kPage, range.end); at += word_size) {
        const uint64_t word = *ReadWord(at, word_size);
        for (int byte = 0; byte < word_size; ++byte) bytes.push_back(word >> 8 * byte);
      }
      visit(start, bytes);
    }
    return absl::OkStatus();
  }
  std::optional<uint64_t> ReadWord(uint64_t address, int) override {
    return words.contains(address) ? words[address] : 0;
  }

  uint64_t Allocate(uint64_t size, uint64_t gap = 16) {
    const uint64_t end = blocks.empty() ? kHeap.start : blocks.back().address + blocks.back().size;
    blocks.push_back({(end + 8 + gap) & -8, size, 1, static_cast<SiteId>(blocks.size())});
    return blocks.back().address;
  }
  absl::StatusOr<ScanVerdicts> Judge(bool running, bool explain = false) {
    if (running) heap_kind = RootKind::kUntrackedHeap;
    return (running ? JudgeRunning : JudgeStopped)(*this, absl::MakeSpan(blocks),
                                                   {.word_size = word_size, .explain = explain});
  }
  std::vector<Verdict> Verdicts() const {
    std::vector<Verdict> verdicts;
    for (const Block& block : blocks) verdicts.push_back(Verdict{block.verdict});
    return verdicts;
  }

  int word_size = 8;
  RootKind heap_kind = RootKind::kNone;
  std::map<uint64_t, uint64_t> words;
  std::vector<uint64_t> registers;
  std::vector<Block> blocks;
  std::optional<std::vector<Block>> live;
  uint64_t unreadable = 0;
  bool still = false;
  int looks = 0;
  std::function<void()> before_look;
  std::function<void()> before_page;
};

// The oracle: a graph as it was drawn, searched in the plainest way. Node -1 is the roots.
struct Drawing {
  struct Arrow {
    int from;
    int to;
    bool to_start;
  };
  std::vector<Arrow> arrows;

  std::set<int> From(int start, bool only_to_starts) const {
    std::set<int> found = {start};
    for (size_t before = 0; before != found.size();) {
      before = found.size();
      for (const Arrow& arrow : arrows) {
        if (found.contains(arrow.from) && (arrow.to_start || !only_to_starts)) {
          found.insert(arrow.to);
        }
      }
    }
    return found;
  }
};

int Pick(int from, int below) {
  return *rc::gen::resize(rc::kNominalSize, rc::gen::inRange(from, below));
}

Drawing DrawHeap(FakeProcess& process) {
  process.word_size = Pick(0, 2) ? 8 : 4;
  const uint64_t word = process.word_size;
  const int count = Pick(1, 25);
  for (int i = 0; i < count; ++i) {
    uint64_t size = Pick(0, 120);
    // Zeros of this size are an empty string of the old ABI, and a drawing knows no shapes.
    if (size == 3 * word + 1) ++size;
    process.Allocate(size, i % 8 == 7 && Pick(0, 2) ? 200 << 20 : Pick(0, 40));
  }
  Drawing drawing;
  for (int left = Pick(0, 3 * count); left > 0; --left) {
    const int to = Pick(0, count);
    const Block& target = process.blocks[to];
    uint64_t value = target.address;
    if (Pick(0, 5) == 0 && target.size > 1) value += Pick(1, target.size);
    if (Pick(0, 10) == 0 && word == 8) value |= uint64_t{0xa5} << 56;
    const int from = Pick(0, 8) == 0 ? -1 : Pick(0, count);
    uint64_t place =
        (Pick(0, 2) ? FakeProcess::kLowRoots : FakeProcess::kHighRoots).start + Pick(0, 32) * word;
    if (from >= 0) {
      const Block& holder = process.blocks[from];
      // One word past the end is no part of the block.
      place = holder.address + Pick(0, holder.size / word + 1) * word;
      if (place + word > holder.address + holder.size) {
        process.words[place] = value;
        continue;
      }
    } else if (Pick(0, 4) == 0) {
      process.registers.push_back(value);
      place = 0;
    }
    if (place != 0 && !process.words.emplace(place, value).second) continue;
    drawing.arrows.push_back({from, to, value == target.address});
  }
  return drawing;
}

void CheckLosses(const FakeProcess& process, const Drawing& drawing, const ScanVerdicts& verdicts) {
  const std::set<int> held = drawing.From(-1, false);
  const int count = process.blocks.size();
  std::vector<std::set<int>> below;
  for (int block = 0; block < count; ++block) below.push_back(drawing.From(block, false));
  std::multiset<int> owned;
  for (const auto& [sites, amount] : verdicts.owned) {
    const int owner = static_cast<int>(sites.first);
    const int block = static_cast<int>(sites.second);
    RC_ASSERT(process.blocks[owner].verdict == kDefinitelyLost && below[owner].contains(block));
    RC_ASSERT((amount == Amount{1, static_cast<int64_t>(process.blocks[block].size)}));
    owned.insert(block);
  }
  for (int block = 0; block < count; ++block) {
    const Verdict verdict = process.blocks[block].verdict;
    RC_ASSERT(held.contains(block) != (verdict == kDefinitelyLost || verdict == kIndirectlyLost));
    RC_ASSERT(owned.count(block) == (verdict == kIndirectlyLost ? 1u : 0u));
    // No head hangs from another, so each cycle has just one.
    for (int other = 0; other < count && verdict == kDefinitelyLost; ++other) {
      if (other == block || process.blocks[other].verdict != kDefinitelyLost) continue;
      RC_ASSERT(!below[other].contains(block));
    }
  }
}

TEST(Reachability, AgreesWithAPlainGraphSearch) {
  for (int batch = 0; batch < 5; ++batch) {
    EXPECT_TRUE(rc::check([] {
      FakeProcess process;
      const Drawing drawing = DrawHeap(process);
      const ScanVerdicts verdicts = *process.Judge(false, Pick(0, 2));
      const std::set<int> reachable = drawing.From(-1, true);
      for (size_t block = 0; block < process.blocks.size(); ++block) {
        RC_ASSERT(reachable.contains(block) == (process.blocks[block].verdict == kReachable));
      }
      CheckLosses(process, drawing, verdicts);
    }));
  }
}

TEST(Reachability, EveryChainCanBeFollowedInMemory) {
  EXPECT_TRUE(rc::check([] {
    FakeProcess process;
    const Drawing drawing = DrawHeap(process);
    const ScanVerdicts verdicts = *process.Judge(false, true);
    RC_ASSERT(verdicts.chains.size() + 1 == drawing.From(-1, true).size());
    for (const auto& [site, chain] : verdicts.chains) {
      RC_ASSERT(chain.links.back().site == site);
      uint64_t place = std::stoull(chain.root);
      for (const PointerChain::Link& link : chain.links) {
        RC_ASSERT((place == 0 ? std::ranges::count(process.registers, link.address) > 0
                              : process.words[place] == link.address));
        place = link.address + link.offset;
      }
    }
  }));
}

TEST(Reachability, RoundsOverAQuietHeapAgreeWithOnePass) {
  EXPECT_TRUE(rc::check([] {
    FakeProcess process;
    DrawHeap(process);
    process.heap_kind = RootKind::kUntrackedHeap;
    const ScanVerdicts once = *process.Judge(false);
    const std::vector<Verdict> verdicts = process.Verdicts();
    process.still = true;
    RC_ASSERT(process.Judge(true)->owned == once.owned);
    RC_ASSERT(process.Verdicts() == verdicts);
  }));
}

TEST(Reachability, AnArrayIsHeldBehindItsCookieFromEitherSide) {
  for (const AddressRange roots : {FakeProcess::kLowRoots, FakeProcess::kHighRoots}) {
    FakeProcess process;
    const uint64_t element = process.Allocate(8);
    const uint64_t array = process.Allocate(8 + 5 * 16);
    const uint64_t other = process.Allocate(8 + 5 * 16);
    process.words = {{roots.start, array + 8},
                     {array, 5},
                     {array + 8, element},
                     {roots.start + 8, other + 8},
                     {other, 7}};
    ASSERT_TRUE(process.Judge(false).ok());
    EXPECT_EQ(process.Verdicts(), (std::vector{kReachable, kReachable, kPossiblyLost}));
  }
}

TEST(Reachability, AnOldStringIsHeldByItsText) {
  for (const int word : {4, 8}) {
    FakeProcess process;
    process.word_size = word;
    const auto hold = [&](uint64_t length, uint64_t capacity, uint64_t room) {
      const uint64_t header = process.Allocate(3 * word + room);
      process.words[header] = length;
      process.words[header + word] = capacity;
      process.registers.push_back(header + 3 * word);
    };
    hold(0, 0, 1);
    hold(5, 9, 10);
    hold(0, 0, 2);
    hold(10, 9, 10);
    ASSERT_TRUE(process.Judge(false).ok());
    EXPECT_EQ(process.Verdicts(),
              (std::vector{kReachable, kReachable, kPossiblyLost, kPossiblyLost}));
  }
}

TEST(Reachability, UnreadMemoryProvesNothing) {
  for (const int failing_look : {1, 2, 10}) {
    FakeProcess process;
    process.Allocate(16);
    process.words[FakeProcess::kHighRoots.start] = 0;
    process.before_look = [&] {
      if (process.looks == failing_look) process.unreadable = FakeProcess::kHighRoots.start;
    };
    EXPECT_FALSE(process.Judge(true).ok());
    EXPECT_EQ(process.Verdicts(), std::vector{kUnjudged});
  }
}

TEST(Reachability, PointersInMotionAreNotLost) {
  std::mt19937 random(1);
  int missed_by_one_pass = 0;
  for (int scan = 0; scan < 50; ++scan) {
    FakeProcess process;
    std::vector<uint64_t> held(8);
    for (int i = 0; i < 4; ++i) held[i] = process.Allocate(16);
    process.Allocate(16);
    process.before_page = process.before_look = [&] {
      std::ranges::shuffle(held, random);
      for (size_t i = 0; i < held.size(); ++i) {
        const AddressRange roots = i % 2 ? FakeProcess::kLowRoots : FakeProcess::kHighRoots;
        process.words[roots.start + i / 2 * FakeProcess::kPage] = held[i];
      }
    };
    ASSERT_TRUE(process.Judge(false).ok());
    missed_by_one_pass += std::ranges::count(process.Verdicts(), kDefinitelyLost) - 1;
    ASSERT_TRUE(process.Judge(true).ok());
    EXPECT_EQ(process.Verdicts(),
              (std::vector{kReachable, kReachable, kReachable, kReachable, kDefinitelyLost}));
  }
  EXPECT_GT(missed_by_one_pass, 25);
}

TEST(Reachability, ABlockThatIsWrittenToIsNotLost) {
  FakeProcess process;
  const uint64_t written = process.Allocate(16);
  process.words[written] = process.Allocate(16);
  process.Allocate(16);
  process.before_look = [&] { ++process.words[written + 8]; };
  ASSERT_TRUE(process.Judge(true).ok());
  EXPECT_EQ(process.Verdicts(), (std::vector{kReachable, kReachable, kDefinitelyLost}));
}

TEST(Reachability, ABlockThatWasFreedOrReplacedIsNotLost) {
  FakeProcess process;
  process.Allocate(16);
  const uint64_t replaced = process.Allocate(16);
  process.words[replaced] = process.Allocate(16);
  process.Allocate(16);
  process.live = {process.blocks.begin() + 1, process.blocks.end()};
  ++process.live->front().born_ns;
  ASSERT_TRUE(process.Judge(true).ok());
  EXPECT_EQ(process.Verdicts(), (std::vector{kReachable, kReachable, kReachable, kDefinitelyLost}));
}

TEST(Reachability, ABlockIsNotLostBecauseTheListAlsoHasAnEarlierOneInItsPlace) {
  for (const uint64_t offset : {0, 8}) {
    FakeProcess process;
    const uint64_t held = process.Allocate(32);
    process.blocks[0].born_ns = 2;
    process.Allocate(16);
    process.words[FakeProcess::kLowRoots.start] = held + 9;
    process.live = process.blocks;
    process.blocks.insert(process.blocks.begin() + 1, {held + offset, 16, 1, SiteId{2}});
    const std::vector<Block> replaced = TakeOutReplaced(process.blocks);
    ASSERT_EQ(replaced.size(), 1);
    EXPECT_EQ(replaced[0].site, SiteId{2});
    ASSERT_TRUE(process.Judge(true).ok());
    EXPECT_EQ(process.Verdicts(), (std::vector{kPossiblyLost, kDefinitelyLost}));
  }
}

TEST(Reachability, ASleepingProcessNeedsTwoPasses) {
  FakeProcess process;
  process.Allocate(16);
  process.still = true;
  ASSERT_TRUE(process.Judge(true).ok());
  EXPECT_EQ(process.looks, 2);
}

TEST(Reachability, RoundsThatNeverAgreeGiveNoVerdict) {
  FakeProcess process;
  for (int i = 0; i < 500; ++i) process.Allocate(16);
  process.before_look = [&] { process.registers = {process.blocks[process.looks].address}; };
  EXPECT_TRUE(absl::IsUnavailable(process.Judge(true).status()));
  EXPECT_EQ(process.Verdicts(), std::vector(500, kUnjudged));
}

}  // namespace
}  // namespace mlbpf
