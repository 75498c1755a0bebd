#include <algorithm>
#include <filesystem>
#include <fstream>
#include <string>
#include <vector>

#include "gtest/gtest.h"
#include "tests/support/paths.h"

namespace mlbpf {
namespace {

namespace fs = std::filesystem;

// A folder may include only itself and those before it.
const std::vector<std::string> kOrder = {
    "base",   "symbolizer/elf",   "model", "proc",  "testing", "capture", "analysis",
    "codec",  "session",          "api",   "front", "agent",   "store",   "report",
    "server", "symbolizer/names", "cli"};

template <typename Visit>
void ForEachInclude(Visit visit) {
  int includes = 0;
  for (const std::string& folder : kOrder) {
    const fs::path path =
        test::SourcePath(folder.starts_with("symbolizer") ? folder : "userspace/" + folder);
    if (!fs::exists(path)) continue;
    for (const fs::directory_entry& entry : fs::directory_iterator(path)) {
      std::ifstream file(entry.path());
      for (std::string line; std::getline(file, line);) {
        if (!line.starts_with("#include ")) continue;
        SCOPED_TRACE(entry.path().string() + ": " + line);
        visit(folder, line.substr(sizeof "#include "));
        ++includes;
      }
    }
  }
  EXPECT_GT(includes, 0);
}

TEST(Layering, IncludesPointOnlyUpward) {
  ForEachInclude([](const std::string& folder, const std::string& header) {
    const auto later = std::ranges::find(kOrder, folder) + 1;
    EXPECT_TRUE(std::none_of(later, kOrder.end(), [&](const std::string& other) {
      return header.starts_with(other + "/");
    }));
  });
}

TEST(Layering, EachHeavyLibraryHasOneUser) {
  ForEachInclude([](const std::string& folder, const std::string& header) {
    if (header.starts_with("bpf/") || header.starts_with("skeletons/")) {
      EXPECT_EQ(folder, "capture");
    } else if (header.starts_with("bfd.h")) {
      EXPECT_EQ(folder, "symbolizer/names");
    } else if (header.starts_with("sqlite3.h")) {
      EXPECT_EQ(folder, "store");
    } else if (header.starts_with("httplib.h")) {
      EXPECT_EQ(folder, "server");
    }
  });
}

}  // namespace
}  // namespace mlbpf
