#include "parser.h"

#include "mlbpf/matchers.h"

using mlbpf::testing::GrewByLessThan;
using mlbpf::testing::LostNothing;

// Needs no privilege. Memory moves in pages, so the work is repeated until a leak would show.
TEST(IsSetting, DoesNotGrow) {
  const auto before = mlbpf::testing::TakeSnapshot();
  for (int i = 0; i < 200000; ++i) EXPECT_FALSE(IsSetting("no equals sign"));
  EXPECT_THAT(mlbpf::testing::TakeSnapshot() - before, GrewByLessThan(1 << 20));
}

// Needs root. It is exact to the byte, and a failure names the function and the line.
TEST(IsSetting, FreesWhatItAllocates) {
  mlbpf::testing::Tracer tracer;
  const auto before = tracer.TakeSnapshot();
  for (int i = 0; i < 100; ++i) EXPECT_FALSE(IsSetting("no equals sign"));
  const auto change = tracer.TakeSnapshot() - before;
  EXPECT_THAT(change, GrewByLessThan(1));
  EXPECT_THAT(change, LostNothing());
}
