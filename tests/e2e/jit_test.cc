// Node and Java, each with a PID namespace and a /tmp of its own.
#include <unistd.h>

#include <string>

#include "absl/strings/str_cat.h"
#include "base/fd.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "tests/support/runtimes.h"
#include "tests/support/toolchain.h"

namespace mlbpf::test::jit_test {
namespace {

using absl::StrCat;
using testing::HasSubstr;
using testing::Not;

// The source is copied, since it may lie in the /tmp that is hidden.
class Contained : public Child {
 public:
  Contained(const std::string& source, const Command& command)
      : Child(
            Command{
                "unshare", "--pid", "--fork", "--kill-child", "--mount-proc", "sh", "-c",
                R"(exec 3<"$0"; mount -t tmpfs tmpfs /tmp && cd /tmp && cat <&3 >"${0##*/}" && exec "$@")",
                RuntimeSource(source)} +
            command) {
    AwaitOutput("ready");
  }

  std::string runtime() const {
    return StrCat(std::stoi(*ReadFile(StrCat("/proc/", pid(), "/task/", pid(), "/children"))));
  }
  std::string perf_map() const { return "/proc/" + runtime() + "/root/tmp/perf-1.map"; }
};

Contained Node(const std::string& mode, const Command& flags = {"--perf-basic-prof"}) {
  return {"piling.cjs", Command{MLBPF_NODE} + flags + Command{"piling.cjs", mode}};
}

Report AttachBriefly(const Contained& target) {
  return Attachment({target.runtime(), "--duration", "1s", "--no-scan"}).Wait();
}

TEST(Node, NamesTheFunctionThatKeepsBuffers) {
  const Contained node = Node("buffers");
  const Report report = AttachUntilItGrows(node.runtime());
  const Json site = SitesIn(report.process(), "keepBody").at(0);
  const auto frame = std::ranges::find(site["stack"], Json("keepBody"),
                                       [](const Json& one) { return one["function"]; });
  EXPECT_EQ((*frame)["runtime"], "node");
  EXPECT_EQ((*frame)["file"], "/tmp/piling.cjs");
  EXPECT_EQ(site["stack_truncated"], false);
  EXPECT_THAT(report.out + report.err,
              testing::ContainsRegex("growing[^\n]*\n  keepBody +piling.cjs:3"));
  EXPECT_THAT(report.out + report.err,
              HasSubstr("That is native memory, and not the JavaScript heap"));
}

TEST(Node, ObjectsAreGrowthOfTheJavaScriptHeap) {
  const Contained node = Node("objects", {});
  const Report report = AttachUntilItGrows(node.runtime(), {"--no-scan"});
  EXPECT_EQ(LargestPlaceOf(report.process()), "managed-heap");
  EXPECT_THAT(report.out + report.err,
              testing::ContainsRegex("the JavaScript heap .*--heapsnapshot-signal"));
  EXPECT_THAT(report.out + report.err, HasSubstr("Start node with --perf-basic-prof"));
  const Report brief = Attachment({node.runtime(), "--duration", "3s", "--no-scan"}).Wait();
  EXPECT_THAT(brief.out + brief.err, HasSubstr("MiB in the JavaScript heap since the attach"));
}

TEST(Node, ACollectorsSawtoothIsNoGrowth) {
  const Contained node = Node("garbage");
  sleep(3);  // Its young generation takes its full size first.
  const Report report = AttachUntil(node.runtime(), {"--no-scan"}, [](const Json& process) {
    return process["growing"] == false && process["growth"]["trend"] != "unknown";
  });
  EXPECT_EQ(report.process()["growing"], false);
  EXPECT_THAT(report.out + report.err, Not(HasSubstr("in the JavaScript heap")));
}

TEST(Node, APerfMapThatIsNotItsOwnGivesNoNames) {
  const Contained node = Node("buffers");
  const std::string map = node.perf_map();
  const auto expect_no_names = [&](const char* why) {
    const Report report = AttachBriefly(node);
    EXPECT_THAT(report.json.dump(), Not(HasSubstr("keepBody"))) << why;
    EXPECT_THAT(report.out + report.err, HasSubstr("need a perf map")) << why;
  };
  RunTool({"cp", map, map + ".copy"});
  RunTool({"chown", "12345", map});
  expect_no_names("it is another user's");
  RunTool({"ln", "-sf", "perf-1.map.copy", map});
  expect_no_names("it is a link");
  RunTool({"sh", "-c", R"(rm "$0" && mkfifo "$0")", map});
  expect_no_names("it is a pipe");
  RunTool({"sh", "-c", R"(mv "$0.copy" "$0" && touch -d yesterday "$0")", map});
  expect_no_names("it is older than the process");
  RunTool({"sed", "-i", "s/keepBody/keep\x1b[2JBody/", map});
  const Report report = Attachment({node.runtime(), "--duration", "1s", "--all"}).Wait();
  EXPECT_THAT(report.out + report.err, HasSubstr(R"(keep\x1b[2JBody)"));
}

Contained Java(const std::string& mode) {
  return {"Piling.java",
          {"java", "-XX:+PreserveFramePointer", "-XX:+UseSerialGC", "-Xms16m", "-Xmn4m",
           "Piling.java", mode}};
}

TEST(Java, NamesTheMethodThatLosesNativeMemory) {
  const Contained java = Java("native");
  EXPECT_THAT(AttachBriefly(java).process()["runtime_note"].get<std::string>(),
              HasSubstr("jcmd PID Compiler.perfmap"));
  Attachment attachment({java.runtime()});
  usleep(500'000);
  // The map comes after the stacks that it names.
  RunTool(
      {"nsenter", "--target", java.runtime(), "--pid", "--mount", "jcmd", "1", "Compiler.perfmap"});
  const Report report = attachment.Stop();
  EXPECT_THAT(report.out + report.err, testing::ContainsRegex("LEAK[^\n]*\n  Piling.grab +java"));
  EXPECT_FALSE(report.process().contains("runtime_note"));
}

TEST(Java, ObjectsAreGrowthOfTheJavaHeap) {
  const Contained java = Java("objects");
  const Report report = AttachUntilItGrows(java.runtime(), {"--no-scan"});
  EXPECT_EQ(LargestPlaceOf(report.process()), "managed-heap");
  EXPECT_THAT(report.out + report.err,
              testing::ContainsRegex("the Java heap .*GC.class_histogram"));
}

}  // namespace
}  // namespace mlbpf::test::jit_test
