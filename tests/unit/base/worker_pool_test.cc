#include "base/worker_pool.h"

#include <atomic>
#include <latch>

#include "gtest/gtest.h"

namespace mlbpf {
namespace {

TEST(WorkerPool, AJobThatHangsHoldsUpNoOther) {
  std::latch released(1);
  WorkerPool pool(/*at_once=*/1, /*most_threads=*/3);
  const std::future<void> first = pool.Submit([&] { released.wait(); });
  const std::future<void> second = pool.Submit([&] { released.wait(); });
  EXPECT_EQ(pool.Submit([] { return 7; }).get(), 7);
  EXPECT_FALSE(IsReady(first));
  EXPECT_FALSE(IsReadyBy(second, Uptime() + absl::Milliseconds(10)));
  released.count_down();
  EXPECT_TRUE(IsReadyBy(second, absl::InfiniteDuration()));
}

TEST(WorkerPool, StartsNoMoreThreadsThanItMay) {
  std::latch released(1);
  std::atomic<bool> has_run = false;
  WorkerPool pool(/*at_once=*/1, /*most_threads=*/1);
  pool.Submit([&] { released.wait(); });
  const std::future<void> queued = pool.Submit([&] { has_run = true; });
  EXPECT_FALSE(IsReadyBy(queued, Uptime() + absl::Milliseconds(400)));
  released.count_down();
  queued.wait();
  EXPECT_TRUE(has_run);
}

}  // namespace
}  // namespace mlbpf
