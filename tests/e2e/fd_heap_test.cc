#include <filesystem>
#include <map>

#include "tests/support/heaps.h"

namespace mlbpf::test::fd_heap_test {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;
using ::testing::Not;
using ::testing::StartsWith;

const Command kListDescriptors = {"--heap", "fd", "--show-allocs"};

void ExpectProcsList(const Command& command) {
  const TempDir scratch;
  Child mlbpf(Command{Mlbpf(), "run", "--json", scratch / "json"} + kListDescriptors +
              Command{"--"} + command);
  mlbpf.AwaitOutput("is done");
  std::map<int, std::string> expected;
  const std::string pid = std::to_string(std::stoi(mlbpf.out()));
  for (const auto& entry : std::filesystem::directory_iterator("/proc/" + pid + "/fd")) {
    const int fd = std::stoi(entry.path().filename());
    if (fd > 2) expected[fd] = std::filesystem::read_symlink(entry);
  }
  ASSERT_GT(expected.size(), 20);

  const Report report = {mlbpf.Wait(), Json::parse(ReadFile(scratch / "json").value())};
  ExpectFlawless(report);
  std::map<int, std::string> descriptors;
  for (const Json& block : BlocksOf(report.process(), "fd")) {
    descriptors[block["fd"]] = block["target"];
    EXPECT_THAT(Functions(block["stack"]), ::testing::Contains("work"));
  }
  EXPECT_THAT(descriptors, ::testing::ContainerEq(expected));
}

TEST(FdHeap, DescriptorsEqualThoseInProc) {
  for (const char* seed : {"1", "2"}) {
    ExpectProcsList({Program("heaps/random_descriptors"), seed, "1"});
  }
}

TEST(FdHeap, DescriptorsStayRightWhileThreadsReuseEachOthersNumbers) {
  ExpectProcsList({Program("heaps/random_descriptors"), "3", "6"});
}

TEST(FdHeap, DescriptorsAreRightIn32Bits) {
  ExpectProcsList({Program("heaps/random_descriptors32"), "4", "2"});
}

void ExpectEveryKind(const std::string& program) {
  const Report report = Trace(kListDescriptors + Command{"--top", "20"}, {Program(program)});
  ExpectFlawless(report);
  const std::map<std::string, std::string> targets = {
      {"file", "/dev/zero"},
      {"stream", "/dev/full"},
      {"folder", "/dev"},
      {"socket", "socket:["},
      {"pipe", "pipe:["},
      {"event", "anon_inode:[eventfd]"},
      {"poll", "anon_inode:[eventpoll]"},
      {"timer", "anon_inode:[timerfd]"},
      {"watch", "anon_inode:inotify"},
      {"signal", "anon_inode:[signalfd]"},
      {"memory", "/memfd:two\nlines"},
  };
  for (const auto& [kind, target] : targets) {
    const Json site = SiteIn(report.process(), "leak_" + kind, "fd");
    EXPECT_EQ(site["allocs"], kind == "pipe" ? 2 : 1) << kind;
    EXPECT_EQ(site["frees"], 0) << kind;
    EXPECT_THAT(site.at("blocks")[0]["target"], StartsWith(target));
  }
  std::vector<Json> blocks = BlocksOf(report.process(), "fd");
  EXPECT_EQ(blocks.size(), targets.size() + 2);
  std::erase_if(blocks, [](const Json& block) { return !block["stack"].empty(); });
  EXPECT_EQ(blocks.at(0)["target"], "/dev/urandom") << "It came from a bare system call.";
  EXPECT_EQ(SiteIn(report.process(), "leak_file", "fd")["stack"][0]["line"],
            LineOf("heaps/descriptor_kinds.c", "file"));
  EXPECT_THAT(report.err,
              AllOf(HasSubstr("/dev/zero"), HasSubstr("memfd"), Not(HasSubstr("\033"))));
}

TEST(FdHeap, EachKindHasItsStackAndTarget) { ExpectEveryKind("heaps/descriptor_kinds"); }

TEST(FdHeap, EachKindHasThemIn32Bits) { ExpectEveryKind("heaps/descriptor_kinds32"); }

TEST(FdHeap, TheTextNamesTargetsWithoutBeingAsked) {
  const Report report = Trace({"--heap", "fd", "--top", "20"}, {Program("heaps/descriptor_kinds")});
  EXPECT_THAT(report.err, AllOf(HasSubstr("leak_file"), HasSubstr("/dev/zero")));
}

TEST(FdHeap, ADoubleCloseIsAnErrorWithThreeStacks) {
  const Report report = Trace(kListDescriptors, {Program("heaps/double_close")});
  EXPECT_EQ(report.status, 23);
  const Json& errors = report.process()["errors"];
  ASSERT_EQ(errors.size(), 1);
  ExpectDoubleRelease(errors[0], "fd", "open_log", "finish_log", "cancel_log");
}

TEST(FdHeap, ClosingEveryNumberIsNoError) {
  const Report report = Trace(kListDescriptors, {Program("heaps/close_all")});
  ExpectFlawless(report);
  EXPECT_EQ(CountsIn(report.process(), "main", "fd"), (Counts{1, 1, 0}));
}

}  // namespace
}  // namespace mlbpf::test::fd_heap_test
