// What the tests of heaps other than malloc ask of a report.
#pragma once

#include <cstdint>
#include <ostream>
#include <string>

#include "gmock/gmock.h"
#include "tests/support/capture.h"

namespace mlbpf::test {

struct Counts {
  int64_t allocs = 0;
  int64_t frees = 0;
  int64_t live_bytes = 0;

  bool operator==(const Counts&) const = default;
  friend std::ostream& operator<<(std::ostream& out, const Counts& counts) {
    return out << counts.allocs << " allocs, " << counts.frees << " frees, " << counts.live_bytes
               << " live bytes";
  }
};

// Summed over the sites with `function` in their stack.
inline Counts CountsIn(const Json& process, const std::string& function, const std::string& heap) {
  Counts counts;
  for (const Json& site : SitesIn(process, function, heap)) {
    counts.allocs += site.at("allocs").get<int64_t>();
    counts.frees += site.at("frees").get<int64_t>();
    counts.live_bytes += site.at("live_bytes").get<int64_t>();
  }
  return counts;
}

// The live blocks of a report made with --show-allocs, each with its site's "stack".
inline std::vector<Json> BlocksOf(const Json& process, const std::string& heap) {
  std::vector<Json> blocks;
  for (const Json& site : process.at("sites")) {
    if (site.at("heap") != heap) continue;
    for (const Json& block : site.value("blocks", Json::array())) {
      blocks.emplace_back(block)["stack"] = site.at("stack");
    }
  }
  return blocks;
}

// The command succeeded, and mlbpf saw all of it and accused nobody.
inline void ExpectFlawless(const Report& report) {
  EXPECT_EQ(report.status, 0) << report.err;
  EXPECT_EQ(report.process().at("dropped_events"), 0);
  EXPECT_EQ(report.process().at("errors"), Json::array());
}

// Each stack of a double release has the function that it should.
inline void ExpectDoubleRelease(const Json& error, const std::string& heap,
                                const std::string& acquired, const std::string& first,
                                const std::string& again) {
  EXPECT_EQ(error.at("kind"), "double-free");
  EXPECT_EQ(error.at("heap"), heap);
  EXPECT_THAT(Functions(error.at("alloc_stack")), ::testing::Contains(acquired));
  EXPECT_THAT(Functions(error.at("free_stack")), ::testing::Contains(first));
  EXPECT_THAT(Functions(error.at("stack")), ::testing::Contains(again));
}

}  // namespace mlbpf::test
