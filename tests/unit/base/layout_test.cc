// The check that the build runs before it compiles anything, on a copy of the table.
#include <filesystem>

#include "base/fd.h"
#include "gmock/gmock.h"
#include "tests/support/child.h"
#include "tests/support/paths.h"

namespace mlbpf::test {
namespace {

// Gives the check's errors on a tree with this one file.
std::string CheckLayout(const std::string& path, const std::string& text,
                        const std::string& more_levels = "") {
  const TempDir root;
  for (const auto& [name, contents] :
       {std::pair(path, text),
        {"cmake/layout.cmake", ReadFile(SourcePath("cmake/layout.cmake")).value() + more_levels}}) {
    std::filesystem::create_directories(std::filesystem::path(root / name).parent_path());
    EXPECT_TRUE(WriteFile(root / name, contents).ok());
  }
  const auto result =
      Execute({"cmake", "-DROOT=" + root / "", "-P", SourcePath("cmake/check_layout.cmake")});
  EXPECT_EQ(result.status == 0, result.err.empty());
  return result.err;
}

TEST(SourceLayout, AnIncludeMustBeOfAFolderThatIsDeclared) {
  EXPECT_EQ(CheckLayout("userspace/scan/a.cc", "#include \"target/target.h\"\n#include <map>\n"),
            "");
  for (const std::string header :
       {"\"collector/driver.h\"", "<probes/probe_engine.h>", "\"proc/maps.h\"",
        "\"../cli/snapshot_source.h\"", "\"userspace/app/log.h\"",
        "\"symbolizer/names/symbolizer.h\"", "<bpf/libbpf.h>"}) {
    EXPECT_THAT(CheckLayout("userspace/scan/deep/a.h", "#include " + header + "\n"),
                testing::HasSubstr("may not include"))
        << header;
  }
}

TEST(SourceLayout, AFolderNeedsALevelAndMayDeclareOnlyLowerOnes) {
  EXPECT_THAT(CheckLayout("userspace/extra/a.cc", ""),
              testing::HasSubstr("userspace/extra has no level"));
  EXPECT_EQ(CheckLayout("userspace/extra/a.cc", "", "mlbpf_level(5 userspace/extra scan)"), "");
  EXPECT_THAT(CheckLayout("userspace/extra/a.cc", "", "mlbpf_level(4 userspace/extra scan)"),
              testing::HasSubstr("may not use scan"));
}

}  // namespace
}  // namespace mlbpf::test
