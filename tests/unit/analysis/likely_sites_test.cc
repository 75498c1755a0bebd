// The tests for a likely site, against a model of glibc's free lists. The oracle is the program
// itself, which knows what it loses.
#include "analysis/likely_sites.h"

#include <gmock/gmock.h>

#include <cstdint>
#include <map>
#include <set>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "tests/programs/budget/twins.h"

namespace mlbpf::test {
namespace {

// Blocks of one size: the last one that was freed is the next to be given out.
struct ModelHeap {
  struct Record {
    uint32_t site = 0;
    int64_t step = 0;
  };

  std::vector<uintptr_t> free_list;
  uintptr_t top = 1;
  std::unordered_set<uintptr_t> lost;
  int64_t step = 0;
  bool records = false;
  std::unordered_map<uintptr_t, Record> latest;
  std::map<uint32_t, int64_t> replaced;
};

ModelHeap* model_heap = nullptr;

void* ModelMake(Twin twin, size_t) {
  ModelHeap& heap = *model_heap;
  const uintptr_t address = heap.free_list.empty() ? heap.top++ : heap.free_list.back();
  if (!heap.free_list.empty()) heap.free_list.pop_back();
  if (heap.records) {
    const auto [entry, is_new] = heap.latest.try_emplace(address);
    if (!is_new) ++heap.replaced[entry->second.site];
    entry->second = {twin, heap.step};
  }
  return reinterpret_cast<void*>(address);
}

void ModelRelease(void* block) {
  if (block != nullptr) model_heap->free_list.push_back(reinterpret_cast<uintptr_t>(block));
}

void ModelLose(void* block) { model_heap->lost.insert(reinterpret_cast<uintptr_t>(block)); }

// Two windows that each meet about eight losses, each followed by a walk.
std::set<uint32_t> LikelyTwins(uint64_t seed) {
  constexpr int kLeakEvery = 10;
  constexpr int kWindowSteps = 80;
  ModelHeap heap;
  model_heap = &heap;
  Twins twins = {.make = ModelMake, .release = ModelRelease, .lose = ModelLose};
  twins_begin(&twins, seed, kLeakEvery);
  const auto run = [&](int steps) {
    for (; steps > 0; --steps, ++heap.step) twins_step(&twins);
  };
  LikelySites likely;
  for (int window = 0; window < 2; ++window) {
    run(200 + static_cast<int>(twins_below(&twins, 300)));
    heap.latest.clear();
    heap.replaced.clear();
    heap.records = true;
    run(kWindowSteps);
    heap.records = false;
    const int64_t end = heap.step;
    const int delay = 20 + static_cast<int>(twins_below(&twins, 500));
    run(delay);
    WindowSample sample = {.seconds = kWindowSteps / 1e3,
                           .delay = delay / 1e3,
                           .loss_rates = {{twins.size, 1e3 / kLeakEvery}},
                           .replaced = heap.replaced};
    for (const auto& [address, record] : heap.latest) {
      sample.blocks.push_back({record.site, 1, twins.size,
                               (static_cast<double>(end - record.step) - 0.5) / 1e3,
                               heap.lost.contains(address)});
    }
    likely.Add(sample);
  }
  for (void** slots : twins.slots) free(slots);
  model_heap = nullptr;
  return likely.Find();
}

TEST(LikelySites, NameTheLeakAndHardlyEverAHealthyTwin) {
  constexpr int kSeeds = 200;
  int named = 0;
  std::vector<int> accusing;
  for (int seed = 0; seed < kSeeds; ++seed) {
    std::set<uint32_t> sites = LikelyTwins(seed);
    named += static_cast<int>(sites.erase(kLeak));
    if (!sites.empty()) accusing.push_back(seed);
  }
  EXPECT_THAT(accusing, testing::SizeIs(testing::Le(kSeeds / 100)));
  EXPECT_GE(named, kSeeds / 2) << "a test that names nobody would pass too";
  RecordProperty("named", named);
}

TEST(LikelySites, TwoSitesAreNamedOnlyIfTheLeakHasRoomForBothAtItsSlowest) {
  WindowSample sample = {.seconds = 1, .delay = 1, .loss_rates = {{64, 50}}};
  for (uint32_t i = 0; i < 40; ++i)
    sample.blocks.push_back({.site = i % 2, .size = 64, .age = 0.2 + i / 50.0, .is_lost = true});
  LikelySites unslowed;
  unslowed.Add(sample);
  EXPECT_THAT(unslowed.Find(), testing::ElementsAre(0, 1));
  sample.untrapped_share = 0.45;
  LikelySites slowed;
  slowed.Add(sample);
  EXPECT_THAT(slowed.Find(), testing::IsEmpty());
}

TEST(LikelySites, ASizeThatNoWalkSawBeingLostNamesNobody) {
  WindowSample sample = {.seconds = 1, .delay = 1, .loss_rates = {{64, 10}}};
  sample.blocks.assign(10, {.site = 7, .size = 128, .age = 0.5, .is_lost = true});
  LikelySites likely;
  likely.Add(sample);
  EXPECT_THAT(likely.Find(), testing::IsEmpty());
  sample.loss_rates = {{128, 10}};
  likely.Add(sample);
  EXPECT_THAT(likely.Find(), testing::ElementsAre(7));
}

}  // namespace
}  // namespace mlbpf::test
