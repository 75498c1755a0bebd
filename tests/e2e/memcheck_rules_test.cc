// valgrind's suppression files, with valgrind itself as the judge of what they mean.
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "gmock/gmock.h"
#include "tests/support/memcheck.h"
#include "tests/support/servers.h"
#include "tests/support/toolchain.h"
#include "tests/support/verdicts.h"

namespace mlbpf::test::memcheck_rules_test {
namespace {

using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::SizeIs;

class ValgrindRules : public testing::Test {
 protected:
  // Semicolons stand for the ends of lines.
  static std::string Rule(const std::string& lines, const std::string& kind = "Leak") {
    return absl::StrCat("{\n  a rule\n  Memcheck:", kind, "\n  ",
                        absl::StrReplaceAll(lines, {{";", "\n  "}}), "\n}\n");
  }

  std::string Save(const std::string& text) const {
    EXPECT_TRUE(WriteFile(path_, text).ok());
    return "--suppressions=" + path_;
  }

  std::multiset<std::string> Left(const std::string& tool, const std::string& rules,
                                  const Command& options = {}) const {
    const Outcome outcome =
        Execute(Command{tool, "--leak-check=full", "--show-leak-kinds=all", Save(rules)} + options +
                Command{program_});
    EXPECT_EQ(outcome.status, 0) << outcome.err;
    return LossRecords(outcome.err);
  }

  void ExpectSame(const std::vector<std::pair<std::string, size_t>>& cases,
                  const Command& options = {}) const {
    for (const auto& [lines, suppressed] : cases) {
      const std::multiset<std::string> theirs = Left("valgrind", Rule(lines), options);
      EXPECT_THAT(theirs, SizeIs(kPlanted - suppressed)) << lines;
      EXPECT_EQ(Left(Memcheck(), Rule(lines), options), theirs) << lines;
    }
  }

  static constexpr size_t kPlanted = 16;
  std::string program_ = Program("memcheck/planted");
  const TempDir folder_;
  const std::string path_ = folder_ / "rules.supp";
};

TEST_F(ValgrindRules, FunctionsMatchAsInValgrind) {
  ExpectSame({{"fun:malloc;fun:by_malloc", 1},
              {"fun:calloc;fun:by_malloc", 0},
              {"fun:by_malloc", 0},
              {"fun:calloc", 1},
              {"fun:malloc;fun:main", 1},
              {"fun:*alloc;fun:by_?alloc;fun:main", 2},
              {"fun:realloc;fun:by_realloc", 1},
              {"fun:malloc;fun:from_null", 1},
              {"fun:malloc;fun:strdup;fun:by_strdup", 1},
              {"fun:memalign;fun:posix_memalign;fun:by_memalign", 1},
              {"fun:_Znwm;fun:_ZN7billing5DraftEi", 1},
              {"fun:_Znam;fun:_ZN7billing5Draft*", 1},
              {"fun:*;fun:billing::Draft*", 0},
              {"fun:malloc;fun:Stamp;fun:_ZN7billing10CloseMonthEv", 1},
              {"fun:malloc;fun:_ZN7billing10CloseMonthEv", 0}});
}

TEST_F(ValgrindRules, ObjectsSourcesEllipsesAndKindsMatchAsInValgrind) {
  const std::string line = absl::StrCat(LineOf("memcheck/planted.cc", "malloc"));
  ExpectSame({{"fun:malloc;obj:*/libc.so*", 1},
              {"obj:*/vgpreload_memcheck*;obj:*/planted;fun:lose_whole", 1},
              {"...;obj:planted", 0},
              {"fun:malloc;src:planted.cc:" + line, 1},
              {"fun:calloc;src:plant*.cc", 1},
              {"...;fun:_ZN7billing*", 3},
              {"fun:malloc;...;fun:by_*;...;fun:main", 2},
              {"fun:*alloc;...;fun:main", 12},
              {"fun:malloc;fun:lose_whole", 1},
              {"match-leak-kinds: possible;fun:malloc;fun:mixed", 1},
              {"match-leak-kinds: definite,indirect;...;fun:lose_whole", 2},
              {"match-leak-kinds: reachable;fun:*", 2},
              {"match-leak-kinds: none;fun:*", 0}});
  ExpectSame({{"fun:*alloc;...;fun:main", 13}}, {"--num-callers=30"});
}

TEST_F(ValgrindRules, TheAllocatorsFunctionIsKnownWithoutAProcedureLinkageTable) {
  program_ = Program("memcheck/planted_without_plt");
  ExpectSame({{"fun:calloc", 1}});
}

TEST_F(ValgrindRules, GeneratedOnesWorkInBothTools) {
  for (const std::string& maker : {Memcheck(), std::string("valgrind")}) {
    const std::string log = Execute({maker, "-q", "--leak-check=full", "--show-leak-kinds=all",
                                     "--gen-suppressions=all", program_})
                                .err;
    const std::string rules = std::regex_replace(log, std::regex("==\\d+==.*\n"), "");
    EXPECT_THAT(Left(Memcheck(), rules), IsEmpty()) << rules;
    EXPECT_THAT(Left("valgrind", rules), IsEmpty()) << rules;
  }
}

TEST_F(ValgrindRules, RunTakesThemByVerdictAndBesideLeakSanitizers) {
  Save(Rule("match-leak-kinds: possible;fun:malloc;fun:mixed") + "leak:by_calloc\n" +
       Rule("...;fun:_ZN7billing*") + Rule("fun:memcpy", "Overlap"));
  const Report report = Trace({"--suppressions", path_}, {program_});
  EXPECT_EQ(report.status, 23);
  EXPECT_THAT(report.err, HasSubstr("skipped 1 rule for checks that mlbpf does not make"));
  std::multiset<int64_t> suppressed;
  for (const Json& site : report.process()["sites"]) {
    if (site.contains("suppressed_by")) suppressed.insert(site["live_bytes"].get<int64_t>());
  }
  EXPECT_THAT(suppressed, testing::ElementsAre(102, 104, 105, 106, 111));
  EXPECT_THAT(report.err, HasSubstr("LEAK  110 bytes in 1 block"));
  EXPECT_THAT(report.err,
              HasSubstr("Suppressed: 315 bytes in 3 blocks by a rule (" + path_ + ":9)"));
}

TEST_F(ValgrindRules, ABadFreeCanBeSuppressed) {
  const Command command = {Program("memcheck/suite"), "mismatch"};
  for (const auto& [function, status] : {std::pair("free_wrongly", 0), {"free_twice", 23}}) {
    const std::string option = Save(Rule(absl::StrCat("fun:free;fun:", function), "Free"));
    for (const std::string& tool : {Memcheck(), std::string("valgrind")})
      EXPECT_EQ(Execute(Command{tool, "--error-exitcode=23", option} + command).status, status)
          << tool;
    const Report report = Trace({"--suppressions", path_}, command);
    EXPECT_EQ(report.status, status);
    EXPECT_EQ(report.err.find("MISMATCHED") == std::string::npos, status == 0) << report.err;
  }
}

TEST_F(ValgrindRules, ThoseThatDebianShipsLoad) {
  const std::string glib = UnpackedPackages("glib-dev", {"libglib2.0-dev"}, "bookworm");
  for (const std::string& path :
       Command{"/usr/libexec/valgrind/default.supp", "/usr/lib/valgrind/debian.supp",
               "/usr/lib/valgrind/ncurses.supp", "/usr/lib/valgrind/python3.supp",
               glib + "/usr/share/glib-2.0/valgrind/glib.supp"}) {
    const auto count = [&](const char* pattern) {
      return std::stoi(Execute({"grep", "-cE", pattern, path}).out);
    };
    const int others = count("^\\s*\\{") - count("^\\s*Memcheck:(Leak|Free)");
    const Report report = Trace({"--suppressions", path}, {Program("memcheck/suite"), "leak"});
    EXPECT_EQ(report.status, 23) << report.err;
    EXPECT_THAT(report.err,
                HasSubstr(others == 0 ? "LEAK" : absl::StrCat("skipped ", others, " rule")));
  }
}

TEST_F(ValgrindRules, AFileFromWindowsReadsTheSameAndABadOneIsRefusedWithItsLine) {
  const std::string rule = Rule("match-leak-kinds: definite;fun:malloc;...;fun:by_*");
  const std::multiset<std::string> left = Left(Memcheck(), rule);
  EXPECT_THAT(left, SizeIs(kPlanted - 2));
  EXPECT_EQ(Left(Memcheck(), "\xef\xbb\xbf" + absl::StrReplaceAll(rule, {{"\n", "\r\n"}})), left);
  for (const auto& [text, error] : std::vector<std::pair<std::string, std::string>>{
           {Rule("fun:malloc;func:main"), ":12: \"func:main\" is none of"},
           {Rule("fun:malloc", "leak"), ":10: \"Memcheck:leak\" is no kind"},
           {Rule("match-leak-kinds: lost;fun:malloc"), ":11: \"match-leak-kinds: lost\" needs all"},
           {Rule("..."), ":12: \"}\" ends a rule that names no frame"},
           {"{\n name\n Memcheck:Cond\n" + rule, ":8: \"{\" is never closed"}}) {
    const Outcome outcome =
        Execute({Memcheck(), Save(Rule("fun:a;fun:b;fun:c") + text), "echo", "ran"});
    EXPECT_EQ(outcome.status, 1);
    EXPECT_EQ(outcome.out, "");
    EXPECT_THAT(outcome.err, HasSubstr(path_ + error));
  }
}

}  // namespace
}  // namespace mlbpf::test::memcheck_rules_test
