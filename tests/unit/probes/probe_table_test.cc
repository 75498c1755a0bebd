#include "probes/probe_table.h"

#include "gtest/gtest.h"

namespace mlbpf {
namespace {

std::vector<abi::Probe> ProbesOfBuild(uint64_t build, size_t count) {
  return std::vector<abi::Probe>(count, abi::Probe{.failure = build});
}

TEST(ProbeTable, SharesEqualEntriesAndReusesThoseThatAreLetGo) {
  std::vector<abi::Probe> entries(10);
  ProbeTable table(entries);
  const auto kept = table.Store(ProbesOfBuild(1, 3)).value();
  auto passing = table.Store(ProbesOfBuild(2, 4)).value();
  const auto last = table.Store(ProbesOfBuild(3, 3)).value();
  EXPECT_EQ(table.Store(ProbesOfBuild(1, 3)).value(), kept);
  EXPECT_TRUE(absl::IsResourceExhausted(table.Store(ProbesOfBuild(4, 1)).status()));

  for (uint64_t build = 5; build < 100; ++build) {
    passing.reset();
    EXPECT_FALSE(table.Store(ProbesOfBuild(build, 5)).ok());
    passing = table.Store(ProbesOfBuild(build, 1 + build % 4)).value();
    EXPECT_EQ(entries[*passing].failure, build);
    EXPECT_EQ(entries[*kept + 2].failure, 1);
    EXPECT_EQ(entries[*last].failure, 3);
  }
}

}  // namespace
}  // namespace mlbpf
