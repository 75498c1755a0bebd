#include "runtimes/perf_map.h"

#include <string>

#include "gtest/gtest.h"
#include "runtimes/jit.h"

namespace mlbpf {
namespace {

TEST(PerfMap, ALaterLineTakesThePlaceOfThoseThatItOverlaps) {
  PerfMap map;
  map.Add("1000 100 first\n1100 100 second\n1200 100 third\n10f0 20 newer\n");
  EXPECT_EQ(map.NameAt(0x1000), "");
  EXPECT_EQ(map.NameAt(0x10f0), "newer");
  EXPECT_EQ(map.NameAt(0x110f), "newer");
  EXPECT_EQ(map.NameAt(0x1110), "");
  EXPECT_EQ(map.NameAt(0x1200), "third");
}

TEST(PerfMap, LeavesAnUnfinishedLineAndPassesOverBadOnes) {
  PerfMap map;
  const std::string whole = "0x10 0x10 a name\r\nnonsense\n30 0 empty\nffffffffffffffff 40 wraps\n";
  EXPECT_EQ(map.Add(whole + "40 10 unfini"), whole.size());
  EXPECT_EQ(map.NameAt(0x10), "a name");
  for (const uint64_t address : {0x20, 0x30, 0x40}) EXPECT_EQ(map.NameAt(address), "");
}

TEST(PerfMap, NamesOfNodeHaveAFunctionAFileAndALine) {
  const auto parse = NodeJit().parse_name;
  EXPECT_EQ(parse("JS:*cacheBody /srv/my app/a.js:7:19"),
            (Location{"cacheBody", "/srv/my app/a.js", 7}));
  EXPECT_EQ(parse("LazyCompile:~get size file:///srv/a.mjs:3"),
            (Location{"get size", "/srv/a.mjs", 3}));
  EXPECT_EQ(parse("JS:^ node:buffer:391:30"), (Location{"(anonymous)", "node:buffer", 391}));
  EXPECT_EQ(parse("RegExp:a b"), Location{"RegExp:a b"});
}

TEST(PerfMap, NamesOfJavaLoseTheirTypes) {
  EXPECT_EQ(JavaJit().parse_name("long shop.Cart.add(int, java.lang.String)"),
            Location{"shop.Cart.add"});
  EXPECT_EQ(JavaJit().parse_name("StubRoutines (1)"), Location{"StubRoutines (1)"});
}

}  // namespace
}  // namespace mlbpf
