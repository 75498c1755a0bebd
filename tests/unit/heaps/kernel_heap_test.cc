#include "heaps/kernel_heap.h"

#include "gmock/gmock.h"

namespace mlbpf {
namespace {

constexpr char kKallsyms[] =
    "0000000000001000 T bpf_trace_run5\n"
    "0000000000002000 T __alloc_pages\n"
    "0000000000003000 t allocate_slab\n"
    "0000000000004000 T do_timer_create\n"
    "0000000000005000 T pipe_write\n"
    "0000000000009000 t probe_card\t[card]\n";

Process DescribeKernel(const KernelReading& reading) {
  return KernelSiteBuilder(KernelSymbols::Parse(kKallsyms).value()).Describe(reading);
}

KernelSite TimerSite(int64_t blocks) {
  return {.caller = 0x4010,
          .trace = {0x1010, 0x4010, 0x9020},
          .allocs = blocks,
          .caches = {{"timers", {blocks, blocks * 100}}},
          .makers = {{{"cron", 7}, blocks * 100}}};
}

TEST(KernelHeap, NamesASiteFromTheAllocatorsCallerOn) {
  const Process kernel = DescribeKernel({{TimerSite(10)}});
  ASSERT_EQ(kernel.sites.size(), 1);
  const Site& site = kernel.sites[0];
  ASSERT_EQ(site.stack->frames.size(), 2);
  EXPECT_EQ(site.stack->frames[0]->locations[0].function, "do_timer_create");
  EXPECT_EQ(site.stack->frames[1]->module->path, "[card]");
  EXPECT_EQ(site.made_by, "cron (pid 7)");
  EXPECT_EQ(kernel.held().bytes, 1000);
  EXPECT_FALSE(site.verdicts.has_value());
  EXPECT_FALSE(site.uncertain);
}

TEST(KernelHeap, CountsPagesButNotThoseOfSlabs) {
  const Process kernel = DescribeKernel(
      {{{.trace = {0x1010, 0x2010, 0x3010, 0x4010}, .caches = {{"pages", {1, 4096}}}},
        {.trace = {0x1010, 0x2010, 0x5010}, .caches = {{"pages", {2, 8192}}}}}});
  ASSERT_EQ(kernel.sites.size(), 1);
  EXPECT_EQ(kernel.sites[0].stack->frames[0]->locations[0].function, "pipe_write");
  EXPECT_EQ(kernel.held().bytes, 8192);
}

TEST(KernelHeap, DoubtsASiteThatSkippedFreesCouldExplain) {
  const Process few = DescribeKernel({.sites = {TimerSite(10)}, .skipped_frees = 9});
  EXPECT_TRUE(few.sites[0].uncertain);
  EXPECT_THAT(few.coverage_reason, testing::HasSubstr("9 frees in interrupts"));
  EXPECT_FALSE(DescribeKernel({.sites = {TimerSite(1000)}, .skipped_frees = 9}).sites[0].uncertain);
}

TEST(KernelHeap, RefusesSymbolsWhoseAddressesAreHidden) {
  EXPECT_FALSE(KernelSymbols::Parse("0000000000000000 T a\n0000000000000000 T b\n").ok());
}

}  // namespace
}  // namespace mlbpf
