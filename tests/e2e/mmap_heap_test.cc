#include <set>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "tests/support/heaps.h"

namespace mlbpf::test::mmap_heap_test {
namespace {

using ::testing::HasSubstr;

void ExpectOwnRecord(const Command& command) {
  const Report report = Trace({"--heap", "mmap", "--show-allocs"}, command);
  ExpectFlawless(report);
  const std::set<std::string> expected = absl::StrSplit(report.out, '\n', absl::SkipEmpty());
  ASSERT_GT(expected.size(), 20);
  std::set<std::string> ranges;
  for (const Json& block : BlocksOf(report.process(), "mmap")) {
    ranges.insert(absl::StrCat(block["address"].get<std::string>(), " ", block["size"].dump(), " ",
                               Functions(block["stack"]).at(0)));
  }
  EXPECT_THAT(ranges, ::testing::ContainerEq(expected));
  const Counts counts = CountsIn(report.process(), "work", "mmap");
  EXPECT_EQ(counts.allocs - counts.frees, expected.size());
}

TEST(MmapHeap, RangesEqualTheProgramsOwnRecord) {
  for (const char* seed : {"1", "2"})
    ExpectOwnRecord({Program("heaps/random_mappings"), seed, "1"});
}

TEST(MmapHeap, RangesStayRightWhileThreadsReuseEachOthersPages) {
  ExpectOwnRecord({Program("heaps/random_mappings"), "3", "6"});
}

TEST(MmapHeap, RangesAreRightIn32Bits) {
  ExpectOwnRecord({Program("heaps/random_mappings32"), "4", "2"});
}

void ExpectOnlyTheProgramsMapping(const Command& command, const std::string& name) {
  const Report report = Trace({"--heap", "mmap", "--show-allocs", "--fail-on", "errors"}, command);
  EXPECT_EQ(report.status, 0) << report.err;
  const std::vector<Json> blocks = BlocksOf(report.process(name), "mmap");
  ASSERT_EQ(blocks.size(), 1) << report.err;
  EXPECT_EQ(blocks[0]["size"], 8192);
  EXPECT_EQ(blocks[0]["stack"][0]["line"], LineOf("heaps/own_mappings.c", "map"));
  EXPECT_THAT(report.err, HasSubstr("map_buffer"));
}

TEST(MmapHeap, TheAllocatorsMappingsAndThreadStacksAreNotThePrograms) {
  for (const std::string preload :
       {"", "libjemalloc.so.2", "libtcmalloc_minimal.so.4", "libmimalloc.so"}) {
    SCOPED_TRACE(preload);
    ExpectOnlyTheProgramsMapping({"env", "LD_PRELOAD=" + preload, Program("heaps/own_mappings")},
                                 "own_mappings");
  }
}

TEST(MmapHeap, NorAreTheyInAStaticProgram) {
  ExpectOnlyTheProgramsMapping({Program("heaps/static_mappings")}, "static_mappings");
}

TEST(MmapHeap, IsReportedOnlyWhenAskedFor) {
  const Report report = Trace({}, {Program("heaps/own_mappings")});
  EXPECT_EQ(CountsIn(report.process(), "main", "malloc").live_bytes >> 20, 90);
  EXPECT_EQ(CountsIn(report.process(), "map_buffer", "mmap"), Counts());
}

}  // namespace
}  // namespace mlbpf::test::mmap_heap_test
