// What `./dev test` installs, builds and runs. The tools that would do so only write down their
// arguments here, and this build's graph tells what the targets that it names would lead to.
#include <unistd.h>

#include <algorithm>
#include <filesystem>

#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "gmock/gmock.h"
#include "tests/support/paths.h"
#include "tests/support/toolchain.h"

namespace mlbpf::test::dev_test {
namespace {

using ::testing::AllOf;
using ::testing::Contains;
using ::testing::ContainsRegex;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsSupersetOf;
using ::testing::Not;

const Command kHeavyPackages = {"chromium", "qemu-system", "mmdebstrap", "mips", "aarch64"};
const Command kHeavyBuilds = {"guest_checks",        "browser_tests",    "boards_tests",
                              "drive\\.cjs",         "build_agent\\.sh", "vm/board\\.sh",
                              "build_for_arm64\\.sh"};
const Command kBenchesAndFuzzers = {"_bench\\.cc", "_fuzz\\.cc"};

// A run of `./dev test OPTIONS` on a machine where no package is installed.
class DevTest {
 public:
  explicit DevTest(const Command& options) {
    // For any other user, sudo would reset the path and so run the real tools.
    if (geteuid() != 0) throw std::runtime_error("this test needs root");
    for (const char* tool : {"apt-get", "cmake", "ctest", "dpkg-query"}) {
      WriteFile(tools_ / tool, "#!/bin/sh\nprintf '%s\\n' \"$@\" >>\"$0.arguments\"\n")
          .IgnoreError();
      std::filesystem::permissions(tools_ / tool, std::filesystem::perms::owner_all);
    }
    RunTool(
        Command{"env", "PATH=" + tools_.path() + ":" + getenv("PATH"), SourcePath("dev"), "test"} +
        options);
  }

  Command ArgumentsOf(const std::string& tool) const {
    return absl::StrSplit(ReadFile(tools_ / tool + ".arguments").value(), '\n', absl::SkipEmpty());
  }

  Command Targets() const {
    const Command arguments = ArgumentsOf("cmake");
    const auto option = std::ranges::find(arguments, "--target");
    return option == arguments.end() ? Command{} : Command(option + 1, arguments.end());
  }

  // Every command that a first build of those targets runs.
  Command Builds() const {
    return RunTool(Command{"ninja", "-C", BuildPath(""), "-t", "commands"} + Targets());
  }

 private:
  TempDir tools_;
};

// The patterns that match at least one of the lines.
Command FoundIn(const Command& lines, Command patterns) {
  std::erase_if(patterns, [&](const std::string& pattern) {
    return !testing::Value(absl::StrJoin(lines, "\n"), ContainsRegex(pattern));
  });
  return patterns;
}

TEST(DevTestCommand, InstallsAndBuildsNothingHeavyUnlessAsked) {
  for (const Command& options : {Command{}, Command{"-R", "Budget"}}) {
    const DevTest run(options);
    EXPECT_THAT(run.ArgumentsOf("apt-get"), IsSupersetOf({"ccache", "libgtest-dev", "valgrind"}));
    EXPECT_THAT(FoundIn(run.ArgumentsOf("apt-get"), kHeavyPackages), ElementsAre());
    const Command builds = run.Builds();
    EXPECT_THAT(FoundIn(builds, {"e2e_tests", "base_unit"}), testing::SizeIs(2));
    EXPECT_THAT(FoundIn(builds, kHeavyBuilds + kBenchesAndFuzzers), ElementsAre());
    EXPECT_THAT(run.ArgumentsOf("ctest"), IsSupersetOf(Command{"^(unit|e2e)$"} + options));
  }
}

TEST(DevTestCommand, AddsGuestsBoardsAndTheBrowserWithAll) {
  const DevTest run({"--all"});
  EXPECT_EQ(FoundIn(run.ArgumentsOf("apt-get"), kHeavyPackages), kHeavyPackages);
  EXPECT_EQ(FoundIn(run.Builds(), kHeavyBuilds + kBenchesAndFuzzers), kHeavyBuilds);
  EXPECT_THAT(run.ArgumentsOf("ctest"),
              AllOf(Contains("^(unit|e2e|browser|cross|vm|boards)$"), Not(Contains("--all"))));
}

TEST(DevTestCommand, PreparesOnlyTheLabelsThatMatch) {
  const DevTest run({"-L", "vm"});
  EXPECT_THAT(FoundIn(run.ArgumentsOf("apt-get"), kHeavyPackages),
              ElementsAre("qemu-system", "mmdebstrap"));
  EXPECT_THAT(FoundIn(run.Builds(), kHeavyBuilds), ElementsAre("guest_checks"));
  EXPECT_THAT(DevTest({"-L", "unit|browser"}).Targets(),
              ElementsAre("tests_unit", "tests_browser"));
  EXPECT_THAT(DevTest({"-R", "Web"}).Targets(), Contains("tests_browser"));
  EXPECT_THAT(
      [] {
        DevTest({"-L", "nothing"});
      },
      testing::ThrowsMessage<std::runtime_error>(HasSubstr("No label matches")));
}

}  // namespace
}  // namespace mlbpf::test::dev_test
