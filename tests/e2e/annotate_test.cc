#include "tests/support/heaps.h"

namespace mlbpf::test::annotate_test {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;

void ExpectMarkedHeaps(const Json& process) {
  EXPECT_EQ(CountsIn(process, "leak_frames", "frames"), (Counts{7, 0, 7 * 48}));
  EXPECT_EQ(CountsIn(process, "tidy_frames", "frames"), (Counts{1, 1, 0}));
  EXPECT_EQ(CountsIn(process, "grow_frame", "frames"), (Counts{2, 1, 70}));
  EXPECT_EQ(CountsIn(process, "take_tokens", "tokens"), (Counts{2, 1, 5}));
  const Json stack = SiteIn(process, "leak_frames", "frames")["stack"];
  EXPECT_THAT(stack.at(0)["function"], ::testing::StartsWith("arena_take"));
  EXPECT_EQ(stack.at(1)["line"], LineOf("heaps/marked_arena.c", "leak"));
  EXPECT_EQ(stack.at(2)["function"], "main");
}

TEST(Marks, AnInlinedArenaShowsItsLeakAsItsOwnHeap) {
  for (const std::string build : {"", "32", "_clang"}) {
    SCOPED_TRACE(build);
    const Report report = Trace({}, {Program("heaps/marked_arena" + build)});
    ExpectFlawless(report);
    ExpectMarkedHeaps(report.process());
    EXPECT_EQ(CountsIn(report.process(), "leak_frames", "malloc"), Counts());
    EXPECT_THAT(report.err, AllOf(HasSubstr("frames"), HasSubstr("leak_frames")));
  }
}

TEST(Marks, AreFoundInARunningProcessAndCatchADoubleRelease) {
  Child target({Program("heaps/marked_arena")});
  target.AwaitOutput("ready");
  Attachment attachment(target);
  target.Send("2");
  EXPECT_EQ(target.Wait().status, 0);
  const Report report = attachment.Wait();
  ExpectMarkedHeaps(report.process());
  ASSERT_EQ(report.process()["errors"].size(), 1);
  ExpectDoubleRelease(report.process()["errors"][0], "frames", "give_twice", "give_twice",
                      "give_twice");
}

TEST(Marks, SurviveStripping) {
  const TempDir scratch;
  ASSERT_EQ(Execute({"strip", Program("heaps/marked_arena"), "-o", scratch / "arena"}).status, 0);
  const Report report = Trace({"--show-allocs"}, {scratch / "arena"});
  EXPECT_EQ(BlocksOf(report.process(), "frames").size(), 8);
}

// The machine code of a function that does nothing but mark its arguments.
std::string CodeOfAMark(const Command& flags) {
  const TempDir scratch;
  EXPECT_TRUE(WriteFile(scratch / "mark.c",
                        "#include <mlbpf/annotate.h>\n"
                        "void f(void* block, long size) { MLBPF_MARK_ALLOC(h, block, size); }\n")
                  .ok());
  const Outcome compiled =
      Execute(Command{"gcc", "-std=c89", "-pedantic-errors", "-O2", "-fcf-protection=none", "-c",
                      "-I" + SourcePath("include"), scratch / "mark.c", "-o", scratch / "mark.o"} +
              flags);
  EXPECT_EQ(compiled.status, 0) << compiled.err;
  Execute({"objcopy", "-Obinary", "-j.text", scratch / "mark.o", scratch / "code"});
  return ReadFile(scratch / "code").value();
}

TEST(Marks, CostOneNopOrNothing) {
  EXPECT_EQ(CodeOfAMark({}), "\x90\xc3");
  EXPECT_EQ(CodeOfAMark({"-DMLBPF_NO_MARKS"}), "\xc3");
}

}  // namespace
}  // namespace mlbpf::test::annotate_test
