// What `./dev package` and `./dev install` make. The package itself is installed only in tests/vm.
#include <filesystem>

#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "gmock/gmock.h"
#include "tests/support/capture.h"
#include "tests/support/toolchain.h"

namespace mlbpf::test::packaging_test {
namespace {

using ::testing::Contains;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::IsSupersetOf;
using ::testing::UnorderedElementsAreArray;

std::vector<std::string> Words(const std::string& text) {
  return absl::StrSplit(text, absl::ByAnyChar(" \n"), absl::SkipEmpty());
}

// The first word of each entry in a help text.
std::vector<std::string> Entries(const Command& command) {
  std::vector<std::string> entries;
  for (const std::string& line : RunTool(Command{Mlbpf()} + command + Command{"--help"})) {
    if (line.starts_with("  ") && line[2] != ' ') entries.push_back(Words(line).at(0));
  }
  return entries;
}

class Package : public ::testing::Test {
 protected:
  Package() { RunTool({"dpkg-deb", "--raw-extract", BuildPath("mlbpf.deb"), root_ / "files"}); }
  std::string Path(const std::string& path) const { return root_ / "files/" + path; }

  // What bash offers for the last of the words.
  std::vector<std::string> Complete(const Command& words) const {
    const std::string script = R"(
        source "$0"; COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1))
        $(complete -p mlbpf | sed 's/.*-F \([^ ]*\).*/\1/') "$1" "${@: -1}" "${@: -2:1}"
        printf '%s\n' "${COMPREPLY[@]}")";
    return RunTool(Command{"bash", "-c", script,
                           Path("usr/share/bash-completion/completions/mlbpf"),
                           Path("usr/bin/mlbpf")} +
                   words);
  }

 private:
  TempDir root_;
};

TEST_F(Package, HasItsConfigAndInitScriptAsConffiles) {
  EXPECT_EQ(ReadFile(Path("DEBIAN/conffiles")).value(),
            "/etc/init.d/mlbpf\n/etc/mlbpf/mlbpf.toml\n");
  RunTool({Path("usr/bin/mlbpf"), "--all-pids", "--check-config", "--config",
           Path("etc/mlbpf/mlbpf.toml")});
}

TEST_F(Package, HasMemcheckAsALinkToTheProgram) {
  EXPECT_EQ(std::filesystem::read_symlink(Path("usr/bin/mlbpf-memcheck")), "mlbpf");
  const Outcome outcome = Execute({Path("usr/bin/mlbpf-memcheck"), "--leak-check=full",
                                   "--error-exitcode=9", BuildPath("leaky_example")});
  EXPECT_EQ(outcome.status, 9);
  EXPECT_THAT(outcome.err, HasSubstr("draft_invoice (leaky.c:"));
}

TEST_F(Package, HasTheAlertRulesWhereTheManualSays) {
  EXPECT_THAT(ReadFile(SourcePath("docs/fleets.md")).value(),
              HasSubstr("/usr/share/mlbpf/mlbpf.rules.yml"));
  EXPECT_EQ(ReadFile(Path("usr/share/mlbpf/mlbpf.rules.yml")).value(),
            ReadFile(SourcePath("packaging/mlbpf.rules.yml")).value());
}

TEST_F(Package, HasAManPageWithAllOfEveryCommandsHelp) {
  RunTool({"gunzip", Path("usr/share/man/man1/mlbpf.1.gz")});
  const Outcome page = Execute({"groff", "-man", "-ww", "-Tutf8", "-P-cbou", "-rLL=500n",
                                Path("usr/share/man/man1/mlbpf.1")});
  EXPECT_EQ(page.err, "");
  const std::string text = absl::StrJoin(Words(page.out), " ");
  ASSERT_THAT(Entries({}), IsSupersetOf({"run", "--all-pids", "doctor"}));
  size_t at = text.find("COMMANDS");
  for (const std::string& command : Entries({})) {
    for (const std::string& line : RunTool({Mlbpf(), command, "--help"})) {
      if (line.ends_with(":") || line.starts_with("  -h,")) continue;
      const std::string wanted = line.starts_with("Usage: ") ? line.substr(7) : line;
      at = text.find(absl::StrJoin(Words(wanted), " "), at);
      ASSERT_NE(at, text.npos) << command << ": " << line;
    }
  }
}

TEST_F(Package, CompletesEveryCommandAndOption) {
  EXPECT_THAT(Complete({""}), IsSupersetOf(Entries({})));
  for (const std::string& command : Entries({})) {
    std::vector<std::string> options;
    for (const std::string& entry : Entries({command})) {
      if (entry[0] == '-') options = options + Command(absl::StrSplit(entry, ','));
    }
    EXPECT_THAT(Complete({command, "-"}), UnorderedElementsAreArray(options)) << command;
  }
}

TEST_F(Package, CompletesValuesAndLeavesFilesToBash) {
  EXPECT_THAT(Complete({"rep"}), ElementsAre("report"));
  EXPECT_THAT(Complete({"run", "--unwind", "f"}), ElementsAre("frame-pointers"));
  EXPECT_THAT(Complete({"ctl", ""}), ElementsAre("add", "remove", "quit"));
  EXPECT_THAT(Complete({"run", "--", "sha256su"}), Contains("sha256sum"));
  EXPECT_THAT(Complete({"run", "--", "ls", "--"}), IsEmpty());
  EXPECT_THAT(Complete({"run", "-o", ""}), IsEmpty());
  EXPECT_THAT(Complete({"report", ""}), IsEmpty());
}

std::string BuildType() {
  const std::string setting =
      RunTool({"grep", "^CMAKE_BUILD_TYPE:", BuildPath("CMakeCache.txt")}).at(0);
  return setting.substr(setting.find('=') + 1);
}

TEST(Install, WorksFromACloneIntoAPrefix) {
  const TempDir scratch;
  // A repository of the files as they are now, whether or not they have been committed.
  const Command git = {"git", "--git-dir", scratch / "origin.git", "--work-tree", SourcePath("")};
  RunTool({"git", "init", "--bare", scratch / "origin.git"});
  RunTool(git + Command{"add", "--all"});
  RunTool(git + Command{"-c", "user.name=test", "-c", "user.email=", "commit", "-m", "All"});
  RunTool({"git", "clone", "file://" + scratch / "origin.git", scratch / "clone"});

  // With the build type of this build, ccache has all of the objects.
  const std::string prefix = scratch / "my prefix";
  const Outcome install =
      Execute({"env", "CMAKE_BUILD_TYPE=" + BuildType(), scratch / "clone/dev", "install", prefix});
  ASSERT_EQ(install.status, 0) << install.err;
  RunTool({"cmake", "--build", scratch / "clone/build", "--target", "mlbpf_static"});
  EXPECT_EQ(
      Execute({"cmp", scratch / "clone/build/static/mlbpf", BuildPath("static/mlbpf")}).status, 0);
  std::filesystem::remove_all(scratch / "clone");

  const Outcome run = Execute({prefix + "/bin/mlbpf", "run", "--", Program("leaks/lost_list")});
  EXPECT_EQ(run.status, 23);
  EXPECT_THAT(run.err, ::testing::AllOf(HasSubstr("LEAK"), HasSubstr("lost_list.c:")));
  EXPECT_THAT(ReadFile(prefix + "/lib/systemd/system/mlbpf.service").value(),
              HasSubstr("ExecStart=\"" + prefix + "/bin/mlbpf\" --all-pids\n"));
  EXPECT_THAT(ReadFile(prefix + "/share/mlbpf/mlbpf.init").value(),
              HasSubstr("program=\"" + prefix + "/bin/mlbpf\"\n"));
  EXPECT_TRUE(std::filesystem::exists(prefix + "/share/man/man1/mlbpf.1"));

  // Nothing of the system knows of it, so nothing is enabled or started.
  EXPECT_EQ(Execute({"grep", "-rlsF", prefix, "/etc/init.d", "/etc/systemd", "/run/systemd"}).out,
            "");
  EXPECT_EQ(Execute({"find", "/etc/systemd", "/run/systemd", "-lname", prefix + "/*"}).out, "");
}

}  // namespace
}  // namespace mlbpf::test::packaging_test
