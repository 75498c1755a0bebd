// Whole stacks of optimised programs that have no frame pointers.
#include <filesystem>

#include "gmock/gmock.h"
#include "tests/support/capture.h"
#include "tests/support/long_form.h"
#include "tests/support/toolchain.h"

namespace mlbpf::test::stacks_test {
namespace {

using ::testing::ElementsAre;
using ::testing::IsSupersetOf;
using Names = std::vector<std::string>;

// The innermost names, up to and including `last`.
Names UpTo(const Json& site, const std::string& last) {
  Names names = Functions(site["stack"]);
  const auto end = std::ranges::find(names, last);
  EXPECT_NE(end, names.end()) << site["stack"].dump(1);
  if (end != names.end()) names.erase(end + 1, names.end());
  return names;
}

Json SiteOfSize(const Json& process, int size) {
  for (const Json& site : process["sites"]) {
    if (site["live_bytes"] == size) return site;
  }
  throw std::runtime_error("no site holds " + std::to_string(size) + " bytes");
}

class EachBuild : public testing::TestWithParam<std::pair<const char*, const char*>> {};

TEST_P(EachBuild, ShowsEveryFrame) {
  const Report report = Trace({"--unwind", GetParam().second}, {Program(GetParam().first)});
  const Json& process = report.process();
  // A copy holds one stack, so it cannot lead from a signal stack to the thread's own.
  const bool copied = GetParam().second == std::string("user-space");
  for (const Json& site : process["sites"]) {
    EXPECT_EQ(site["stack_truncated"], copied && site["live_bytes"] == 103)
        << site["stack"].dump(1);
  }
  EXPECT_THAT(UpTo(SiteOfSize(process, 101), "_start").front(), "before_main");
  EXPECT_THAT(UpTo(SiteOfSize(process, 102), "main"), IsSupersetOf({"compare", "sort_pair"}));
  if (!copied) {
    EXPECT_THAT(UpTo(SiteOfSize(process, 103), "main"), IsSupersetOf({"on_signal", "interrupted"}));
  }
  Names deep(100, "descend");
  deep.push_back("main");
  EXPECT_EQ(UpTo(SiteOfSize(process, 104), "main"), deep);
  EXPECT_THAT(UpTo(SiteOfSize(process, 105), "main"), ElementsAre("with_odd_frame", "main"));
  // The thread's function, then start_thread and clone.
  EXPECT_THAT(Functions(SiteOfSize(process, 106)["stack"]),
              ElementsAre("in_thread", testing::_, testing::_));
}

INSTANTIATE_TEST_SUITE_P(, EachBuild,
                         testing::Values(std::pair("stacks/callers", "dwarf"),
                                         std::pair("stacks/callers", "user-space"),
                                         std::pair("stacks/callers32", "dwarf"),
                                         std::pair("stacks/callers_static", "dwarf")));

TEST(Stacks, PassThroughEveryInstructionOfPrologueEpilogueAndPltStub) {
  const Report report = Trace({}, {Program("stacks/each_instruction")});
  const std::vector<Json> sites = SitesIn(report.process(), "on_step");
  EXPECT_GT(sites.size(), 15);
  size_t in_stub = 0;
  for (const Json& site : sites) {
    const Names names = UpTo(site, "main");
    EXPECT_EQ(names[names.size() - 2], "step_through") << site["stack"].dump(1);
    in_stub += names.size() == 6 && site["stack"][2]["module"] == site["stack"][0]["module"];
  }
  EXPECT_EQ(in_stub, 1);
}

TEST(Stacks, AreMarkedWhereTheDepthCutsThem) {
  const Command deeper = {Program("stacks/callers"), "200"};
  const Report cut = Trace({}, deeper);
  EXPECT_EQ(SiteIn(cut.process(), "descend")["stack_truncated"], true);
  EXPECT_EQ(Functions(SiteIn(cut.process(), "descend")["stack"]), Names(128, "descend"));

  const Json whole = SiteIn(Trace({"--depth", "256"}, deeper).process(), "descend");
  EXPECT_EQ(whole["stack_truncated"], false);
  EXPECT_EQ(UpTo(whole, "main").size(), 201);
}

// It takes 250 rounds for the program to go through all the lengths of its pause.
const int kPluginRounds = ShortOrLong(250, 1000);

// Each name comes twice: mlbpf looks up a name that is new to it, and relies on that the next time.
Command PluginsInTurn(const TempDir& folder) {
  Command command = {Program("stacks/plugins")};
  for (int round = 0; round < kPluginRounds; ++round) {
    for (const std::string plugin : {"libplugin.so", "libother_plugin.so"}) {
      if (round == 0) std::filesystem::copy_file(Program("stacks/" + plugin), folder / plugin);
      command.push_back(folder / (std::to_string(round / 2) + plugin));
      if (round % 2 == 0) std::filesystem::create_hard_link(folder / plugin, command.back());
    }
  }
  return command;
}

void ExpectBothPlugins(const Json& process) {
  for (const auto& [function, size] : {std::pair("in_first", 201), std::pair("in_second", 262)}) {
    const Json site = SiteIn(process, function);
    EXPECT_EQ(site["live_bytes"], kPluginRounds * size);
    EXPECT_THAT(UpTo(site, "main"), ElementsAre(function, "enter", "call_plugin", "main"));
  }
}

TEST(Stacks, TellApartTwoLibrariesLoadedInTurnAtOneAddress) {
  const TempDir folder;
  const Report report = Trace({"--fail-on", "errors"}, PluginsInTurn(folder));
  EXPECT_EQ(report.status, 0) << report.err;
  ExpectBothPlugins(report.process());
}

TEST(Stacks, TellThemApartUnderAttachToo) {
  const TempDir folder;
  Child target(PluginsInTurn(folder));
  target.AwaitStep();
  Attachment attachment(target);
  EXPECT_EQ(target.Wait().status, 0);
  ExpectBothPlugins(attachment.Wait().process());
}

// Debian's libc has no frame pointers, so the chain can skip frames where it passes through libc.
TEST(FramePointers, FindTheSameSites) {
  const Command command = {Program("stacks/callers_with_frame_pointers")};
  const Report by_tables = Trace({}, command);
  const Report by_pointers = Trace({"--unwind", "frame-pointers"}, command);
  EXPECT_EQ(by_pointers.process()["totals"], by_tables.process()["totals"]);
  EXPECT_EQ(by_pointers.process()["sites"].size(), by_tables.process()["sites"].size());
  for (int size = 101; size <= 106; ++size) {
    EXPECT_EQ(SiteOfSize(by_pointers.process(), size)["stack"][0],
              SiteOfSize(by_tables.process(), size)["stack"][0]);
  }
  EXPECT_EQ(UpTo(SiteOfSize(by_pointers.process(), 104), "main"),
            UpTo(SiteOfSize(by_tables.process(), 104), "main"));
}

// All of them call malloc from one line with one stack pointer, and each comes again and again.
TEST(KnownWalks, NeverTakeOneStackForAnother) {
  const TempDir scratch;
  for (const char* frames : {"-fomit-frame-pointer", "-fno-omit-frame-pointer"}) {
    const std::string program = Compile({"gcc", frames}, "overhead/scaled.c", scratch / "scaled");
    for (const int stacks : {2, 500}) {
      const Report report =
          Trace({}, {program, "blocks", std::to_string(20 * stacks), std::to_string(stacks)});
      const std::vector<Json> sites = SitesIn(report.process(), "descend");
      EXPECT_EQ(sites.size(), stacks);
      for (const Json& site : sites) EXPECT_EQ(site["allocs"], 20);
    }
  }
}

}  // namespace
}  // namespace mlbpf::test::stacks_test
