// mlbpf-memcheck against valgrind itself, and under the programs that drive valgrind.
#include "tests/support/memcheck.h"

#include <csignal>
#include <filesystem>
#include <memory>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "gmock/gmock.h"
#include "tests/support/capture.h"
#include "tests/support/pid_namespace.h"
#include "tests/support/toolchain.h"

namespace mlbpf::test::memcheck_test {
namespace {

using ::testing::AllOf;
using ::testing::ContainsRegex;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::Not;
using ::testing::SizeIs;

constexpr char kConfigRule[] = "{\n config\n Memcheck:Leak\n fun:calloc\n fun:parse_config\n}\n";

std::string Suite() { return Program("memcheck/suite"); }

// All but the addresses, and the frames within valgrind's own library.
std::multiset<std::string> Findings(const std::string& log) {
  const std::string plain = std::regex_replace(log, std::regex("0x[0-9a-fA-F]+"), "");
  return LinesLike(plain,
                   "blocks are |^(Invalid|Mismatched|Block was|ERROR SUMMARY|All heap|in use at)|"
                   "^Address .* inside|(lost|reachable|suppressed): |^by : ");
}

void ExpectSameAsValgrind(const Command& arguments) {
  const Outcome theirs = Execute(Command{"valgrind"} + arguments);
  const Outcome ours = Execute(Command{Memcheck()} + arguments);
  EXPECT_EQ(ours.status, theirs.status) << absl::StrJoin(arguments, " ") << "\n" << ours.err;
  EXPECT_EQ(ours.out, theirs.out);
  EXPECT_EQ(Findings(ours.err), Findings(theirs.err)) << ours.err << theirs.err;
}

TEST(Memcheck, SaysWhatValgrindSays) {
  for (const char* mode : {"clean", "leak", "order", "reachable", "possible", "mismatch"})
    ExpectSameAsValgrind(
        {"--leak-check=full", "--show-leak-kinds=all", "--error-exitcode=9", Suite(), mode});
  ExpectSameAsValgrind({"--leak-check=yes", "--num-callers=2", Suite(), "leak"});
}

TEST(Memcheck, HasValgrindsDefaultsAndStatuses) {
  const std::vector<Command> cases = {
      {Suite(), "leak"},
      {"--error-exitcode=9", Suite(), "leak"},
      {"--leak-check=full", Suite(), "leak", "3"},
      {"--leak-check=full", "--error-exitcode=9", Suite(), "leak", "3"},
      {"--leak-check=no", "--error-exitcode=9", Suite(), "mismatch"},
      {"--leak-check=full", "--errors-for-leak-kinds=definite", "--error-exitcode=9", Suite(),
       "possible"},
      {"--leak-check=full", "--errors-for-leak-kinds=all", "--error-exitcode=9", Suite(),
       "reachable"},
      {"--leak-check=full", "--show-reachable=yes", "-q", Suite(), "order"},
      {"-q", Suite(), "crash"},
      {"no-such-command"},
      {"--no-such-option", "true"},
      {"--leak-check=perhaps", "true"},
      {"--suppressions=/no/such/file", "true"},
      {"--log-file=/no/such/folder/log", "echo", "ran"},

      {}};
  for (const Command& arguments : cases) ExpectSameAsValgrind(arguments);
}

TEST(Memcheck, ReportsADoubleFreeAndAnOverrun) {
  const Outcome twice = Execute({Memcheck(), "--error-exitcode=9", Suite(), "double-free"});
  EXPECT_EQ(twice.status, 9);
  EXPECT_THAT(twice.err, AllOf(HasSubstr("== Invalid free() / delete / delete[] / realloc()\n"),
                               HasSubstr(absl::StrCat("free_twice (suite.cc:",
                                                      LineOf("memcheck/suite.cc", "twice"), ")")),
                               HasSubstr("0 bytes inside a block of size 72 free'd"),
                               HasSubstr("The allocator ended the program")));
  const Outcome overrun = Execute({Memcheck(), "--error-exitcode=9", Suite(), "overrun"});
  EXPECT_EQ(overrun.status, 9);
  EXPECT_THAT(overrun.err, AllOf(HasSubstr("Invalid write of size 1"),
                                 HasSubstr("0 bytes after a block of size 10 alloc'd")));
}

TEST(Memcheck, SaysOnceWhatItDoesNotCheckAndIgnoresNoOptionSilently) {
  const std::string twice = Suite() + " leak; " + Suite() + " leak";
  for (const Command& options : {Command{}, Command{"-q"}}) {
    const Outcome outcome =
        Execute(Command{Memcheck(), "--leak-check=full", "--trace-children=yes"} + options +
                Command{"sh", "-c", twice});
    EXPECT_THAT(LinesLike(outcome.err, "uninitialised values"), SizeIs(1)) << outcome.err;
  }
  EXPECT_EQ(Execute({Memcheck(), "-q", "--track-origins=no", Suite(), "clean"}).err, "");
  const Outcome warned = Execute({Memcheck(), "-q", "--track-origins=yes", "true"});
  EXPECT_EQ(warned.status, 0);
  EXPECT_THAT(warned.err, HasSubstr("--track-origins=yes has no effect"));
  const Outcome refused = Execute({Memcheck(), "--tool=helgrind", "echo", "ran"});
  EXPECT_EQ(refused.status, 1);
  EXPECT_EQ(refused.out, "");
  EXPECT_THAT(refused.err, HasSubstr("needs valgrind itself"));
  EXPECT_THAT(Execute({Memcheck(), "--xml=yes", "true"}).err, HasSubstr("needs --xml-file"));
}

TEST(Memcheck, AnswersToValgrindsOwnName) {
  const TempDir folder;
  std::filesystem::create_symlink(Mlbpf(), folder / "valgrind");
  EXPECT_THAT(
      Execute({folder / "valgrind", "--leak-check=full", Suite(), "leak"}).err,
      AllOf(HasSubstr("== mlbpf-memcheck "), HasSubstr("100 bytes in 1 blocks are definitely")));
}

TEST(Memcheck, KnowsEveryOptionInValgrindsHelp) {
  const std::string help = Execute({"valgrind", "--help"}).out;
  const std::regex option("\n +(--[a-z0-9-]+)=");
  int count = 0;
  for (std::sregex_iterator match(help.begin(), help.end(), option), end; match != end; ++match) {
    if ((*match)[1] == "--log-socket" || (*match)[1] == "--xml-socket") continue;
    ++count;
    EXPECT_THAT(Execute({Memcheck(), (*match)[1].str() + "=1", "--version"}).err,
                Not(HasSubstr("is not an option")));
  }
  EXPECT_GT(count, 60);
}

TEST(Memcheck, FollowsChildrenOnlyWhenAskedAndSkipsThoseThatAreListed) {
  const std::string script = absl::StrCat(Suite(), " leak; env ", Suite(), " order; true");
  const auto losses = [&](const std::string& tool, const Command& options) {
    return LinesLike(
        Execute(Command{tool, "-q", "--leak-check=full"} + options + Command{"sh", "-c", script})
            .err,
        "definitely lost");
  };
  for (const auto& [count, options] : std::vector<std::pair<int, Command>>{
           {0, {}},
           {2, {"--trace-children=yes"}},
           {1, {"--trace-children=yes", "--trace-children-skip=*/true,*/e?v"}},
           {1, {"--trace-children=yes", "--trace-children-skip-by-arg=le*"}}}) {
    const std::multiset<std::string> ours = losses(Memcheck(), options);
    EXPECT_THAT(ours, SizeIs(count));
    EXPECT_EQ(ours, losses("valgrind", options));
  }
  EXPECT_THAT(Execute({Memcheck(), "env", Suite(), "leak"}).err,
              AllOf(HasSubstr("only --trace-children=yes checks"), Not(HasSubstr("0 errors"))));
  const Outcome untraced =
      Execute({Memcheck(), "sh", "-c", "grep TracerPid /proc/self/status; exit 4"});
  EXPECT_EQ(untraced.out, "TracerPid:\t0\n");
  EXPECT_EQ(untraced.status, 4);
  EXPECT_EQ(Execute({Memcheck(), "env", Suite(), "none", "5"}).status, 5);
}

TEST(Memcheck, WritesALogForEachProcess) {
  const TempDir folder;
  const Outcome outcome = Execute({"env", "JOB=ci", Memcheck(), "--leak-check=full",
                                   "--log-file=" + folder / "%q{JOB}.%p.log", Suite(), "fork"});
  EXPECT_EQ(outcome.err, "");
  std::multiset<size_t> losses;
  for (const auto& entry : std::filesystem::directory_iterator(folder.path())) {
    const std::string log = ReadFile(entry.path()).value();
    EXPECT_THAT(log, HasSubstr("==" + entry.path().stem().string().substr(3) + "== ERROR SUMMARY"));
    losses.insert(LossRecords(log).size());
  }
  EXPECT_THAT(losses, ElementsAre(0, 1));
}

TEST(Memcheck, ReportsEachOfTwoProcessesThatHadOnePid) {
  if (!InOwnPidNamespace()) return;
  const Outcome outcome = Execute(
      {Memcheck(), "-q", "--leak-check=full", "--trace-children=yes", "sh", "-c",
       "for m in leak order; do sleep 0.05; echo 900 >/proc/sys/kernel/ns_last_pid; $0 $m; done",
       Suite()});
  EXPECT_THAT(outcome.err,
              AllOf(HasSubstr("==901== 100 bytes in"), HasSubstr("==901== 216 (16 direct")));
}

TEST(Memcheck, ListsOpenDescriptorsWithTheirStacks) {
  EXPECT_THAT(Execute({Memcheck(), "--track-fds=yes", Suite(), "descriptor"}).err,
              AllOf(ContainsRegex("FILE DESCRIPTORS: [0-9]+ open \\(3 std\\) at exit"),
                    ContainsRegex("Open file descriptor [0-9]+: /dev/null\n[^\n]* open_log ")));
}

TEST(Memcheck, ReadsItsOptionsInValgrindsOrder) {
  const TempDir home;
  const TempDir work;
  const auto status = [&](const std::string& variable, const Command& options = {}) {
    return Execute(Command{"env", "-C", work.path(), "HOME=" + home.path(),
                           "VALGRIND_OPTS=" + variable, Memcheck()} +
                   options + Command{Suite(), "leak"});
  };
  ASSERT_TRUE(WriteFile(home / ".valgrindrc",
                        "--memcheck:leak-check=full\n--massif:depth=3 --error-exitcode=5\n")
                  .ok());
  EXPECT_EQ(status("").status, 5);
  EXPECT_EQ(status("-q --error-exitcode=6").status, 6);
  ASSERT_TRUE(
      WriteFile(work / ".valgrindrc", "\xef\xbb\xbf--error-exitcode=7\r\n# For CI.\r\n").ok());
  EXPECT_EQ(status("--error-exitcode=6").status, 7);
  EXPECT_EQ(status("", {"--error-exitcode=8"}).status, 8);
  EXPECT_THAT(status("--bad").err, HasSubstr("VALGRIND_OPTS: --bad"));
  std::filesystem::permissions(work / ".valgrindrc", std::filesystem::perms::all);
  const Outcome open_to_all = status("");
  EXPECT_EQ(open_to_all.status, 5);
  EXPECT_THAT(open_to_all.err, HasSubstr("./.valgrindrc was not read"));
}

TEST(Memcheck, PassesSignalsOnAndEndsWithItsCommand) {
  Child waiting({Memcheck(), Suite(), "wait"});
  waiting.AwaitStep();
  waiting.Signal(SIGTERM);
  waiting.AwaitOutput("Process terminating with default action of signal 15");
  EXPECT_EQ(waiting.Wait().status, 128 + SIGTERM);

  Child parent(
      {Memcheck(), "--trace-children=yes", "sh", "-c", "exec 3<&0; " + Suite() + " wait <&3 &"});
  parent.AwaitOutput("It still runs");
  EXPECT_EQ(parent.Wait().status, 0);
}

TEST(Memcheck, SixteenRunsAtOnceGiveTheReportsOfOneAtATime) {
  const Command modes = {"clean", "leak", "order", "mismatch"};
  const auto command = [&](size_t i) {
    return Command{
        Memcheck(), "--leak-check=full",    "--show-leak-kinds=all", "--error-exitcode=9",
        Suite(),    modes[i % modes.size()]};
  };
  const auto report = [](const Outcome& outcome) {
    return absl::StrCat(outcome.status,
                        std::regex_replace(outcome.err, std::regex("==\\d+==|Address \\w+"), ""));
  };
  std::vector<std::string> alone;
  for (size_t i = 0; i < modes.size(); ++i) alone.push_back(report(Execute(command(i))));
  std::vector<std::unique_ptr<Child>> runs;
  for (size_t i = 0; i < 16; ++i) runs.push_back(std::make_unique<Child>(command(i)));
  for (size_t i = 0; i < runs.size(); ++i)
    EXPECT_EQ(report(runs[i]->Wait()), alone[i % modes.size()]);
  EXPECT_THAT(alone[1], HasSubstr("100 bytes in 1 blocks are definitely lost"));
}

class MemcheckProject : public testing::Test {
 protected:
  void SetUp() override { ASSERT_TRUE(WriteFile(source_ / "rules.supp", kConfigRule).ok()); }

  const Command modes_ = {"clean",    "leak",      "order",       "suppressed",
                          "possible", "reachable", "double-free", "mismatch"};
  const TempDir source_;
};

TEST_F(MemcheckProject, CtestCountsTheSameDefects) {
  ASSERT_TRUE(
      WriteFile(source_ / "CMakeLists.txt",
                absl::StrCat("cmake_minimum_required(VERSION 3.16)\nproject(shop NONE)\n"

                             "include(CTest)\nforeach(mode ",
                             absl::StrJoin(modes_, " "), ")\n  add_test(NAME ${mode} COMMAND ",
                             Suite(), " ${mode})\nendforeach()\n"))
          .ok());
  const auto defects = [&](const Command& settings) {
    const TempDir build;
    RunTool(Command{"cmake", "-S", source_.path(), "-B", build.path(),
                    "-DMEMORYCHECK_SUPPRESSIONS_FILE=" + source_ / "rules.supp"} +
            settings);
    const std::string out =
        Execute({"env", "-C", build.path(), "ctest", "-T", "memcheck", "-j2"}).out;
    const std::regex count("\\w\\S* \\.+ +Defects: \\d+|\\n[A-Za-z ]+ - \\d+");
    return std::multiset<std::string>(std::sregex_token_iterator(out.begin(), out.end(), count),
                                      {});
  };
  const std::multiset<std::string> theirs = defects({});
  EXPECT_THAT(theirs, AllOf(testing::Contains("\nMemory Leak - 2"), SizeIs(10)));
  EXPECT_EQ(defects({"-DMEMORYCHECK_COMMAND=" + Memcheck(), "-DMEMORYCHECK_TYPE=Valgrind"}),
            theirs);
}

TEST_F(MemcheckProject, MesonPassesAndFailsTheSameTests) {
  ASSERT_TRUE(
      WriteFile(source_ / "meson.build",
                absl::StrCat("project('shop')\nforeach mode : ['", absl::StrJoin(modes_, "', '"),
                             "']\n  test(mode, find_program('", Suite(),
                             "'), args : mode)\nendforeach\n"))
          .ok());
  const std::string build = source_ / "build";
  RunTool({"meson", "setup", build, source_.path()});
  const auto results = [&](const std::string& tool) {
    Execute(
        {"meson", "test", "-C", build, "--logbase", "results", "--wrapper",
         tool + " --leak-check=full --error-exitcode=1 --suppressions=" + source_ / "rules.supp"});
    const std::string log =
        ReadFile(absl::StrCat(build, "/meson-logs/results-",
                              std::filesystem::path(tool).filename().string(), ".json"))
            .value();
    std::map<std::string, std::string> by_name;
    for (const absl::string_view line : absl::StrSplit(log, '\n', absl::SkipEmpty())) {
      const Json test = Json::parse(line);
      by_name[test["name"]] =
          absl::StrCat(test["result"].get<std::string>(), " ", test["returncode"].get<int>());
    }
    return by_name;
  };
  std::map<std::string, std::string> theirs = results("valgrind");
  EXPECT_EQ(results(Memcheck()), theirs);
  EXPECT_THAT(theirs, SizeIs(modes_.size()));
  EXPECT_EQ(theirs["suppressed"], "OK 0");
  EXPECT_EQ(theirs["leak"], "FAIL 1");
}

// The parser of Perl's Test::Valgrind, which prints each error that it is given.
std::vector<std::string> ReadWithPerl(const std::string& path) {
  constexpr char kReader[] = R"(
    use Test::Valgrind::Parser::XML::Twig;
    use Test::Valgrind::Tool::memcheck;
    sub report_class { 'Test::Valgrind::Tool::memcheck::Report' }
    sub report {
      my (undef, $error) = @_;
      my $data = $error->data;
      my @callers = @{$data->{stack}}[1 .. $#{$data->{stack}}];
      print join(' ', $error->kind, $data->{leakedbytes}, map { @$_[2, 4, 5] } @callers), "\n";
    }
    open my $file, '<', shift or die;
    my $session = bless {};
    my $parser = Test::Valgrind::Parser::XML::Twig->new;
    $parser->start($session);
    $parser->parse($session, $file);)";
  return RunTool({"perl", "-e", kReader, path});
}

TEST(Memcheck, AReaderOfValgrindsXmlFindsTheSameErrors) {
  const TempDir folder;
  for (const char* mode : {"order", "mismatch"}) {
    const auto errors = [&](const std::string& tool) {
      const Outcome outcome = Execute({tool, "--xml=yes", "--xml-file=" + folder / "out.xml",
                                       "--show-leak-kinds=all", Suite(), mode, "<&>\"0"});
      EXPECT_THAT(outcome.err, IsEmpty());
      return ReadWithPerl(folder / "out.xml");
    };
    const std::vector<std::string> theirs = errors("valgrind");
    EXPECT_THAT(theirs, Not(IsEmpty()));
    EXPECT_THAT(errors(Memcheck()), testing::UnorderedElementsAreArray(theirs));
  }
}

TEST(Memcheck, TheManualHasEachOption) {
  const std::string page = ReadFile(SourcePath("docs/memcheck.md")).value();
  int count = 0;
  for (const std::string& line : RunTool({Memcheck(), "--help"})) {
    if (!line.starts_with("  --")) continue;
    ++count;
    EXPECT_THAT(page, HasSubstr("`" + line.substr(2, line.find('=') - 2)));
  }
  EXPECT_GT(count, 25);
}

}  // namespace
}  // namespace mlbpf::test::memcheck_test
