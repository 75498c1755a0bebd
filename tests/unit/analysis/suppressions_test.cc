#include "analysis/suppressions.h"

#include "gmock/gmock.h"

namespace mlbpf {
namespace {

using ::testing::HasSubstr;

Site LeakIn(const std::string& function, Verdict verdict = Verdict::kDefinitelyLost) {
  const auto module = std::make_shared<Module>(Module{"/lib/libshop.so.1"});
  const auto frame = std::make_shared<Frame>(Frame{module, 0, {{function, "src/cart.c"}}});
  Site site = {.stack = std::make_shared<Stack>(Stack{{frame}})};
  site.verdicts.emplace()[verdict] = {2, 10};
  return site;
}

Process Suppress(std::string_view rules, std::vector<Site> sites) {
  Suppressions suppressions;
  EXPECT_EQ(suppressions.Parse(rules, "rules"), absl::OkStatus());
  Process process = {.scanned = true, .sites = std::move(sites)};
  suppressions.Apply(process);
  return process;
}

TEST(Suppressions, PatternsMatchAsLeakSanitizersDo) {
  for (const char* pattern : {"bar", "^foo", "baz$", "^foobarbaz$", "f*z", "^*bar*$", "*", "ba*$",
                              "o*ba*z$", "^foo*baz$"}) {
    EXPECT_TRUE(MatchesPattern(pattern, "foobarbaz")) << pattern;
  }
  for (const char* pattern : {"Bar", "^bar", "bar$", "^foo$", "z*f", "barbaz*z$", "f.o"}) {
    EXPECT_FALSE(MatchesPattern(pattern, "foobarbaz")) << pattern;
  }
  EXPECT_FALSE(MatchesPattern("*", ""));
}

TEST(Suppressions, MatchFunctionsFilesAndModules) {
  for (const std::string rule : {"leak:^add$", "leak:cart.c", "leak:libshop.so"}) {
    EXPECT_EQ(Suppress(rule, {LeakIn("add")}).sites[0].suppressed_by, rule);
  }
  EXPECT_EQ(Suppress("leak:add", {LeakIn("add", Verdict::kReachable)}).sites[0].suppressed_by, "");
}

TEST(Suppressions, AFileAsPeopleSaveItReadsLikeACleanOne) {
  for (const char* text :
       {"leak:add\nleak:drop it\n", "\xef\xbb\xbfleak:add\r\nleak:drop it",
        "leak:add\rleak:drop it\r", "# why\n\n \tleak: add  # note\n\n#\nleak:drop it \n\n"}) {
    const Process process = Suppress(text, {LeakIn("add"), LeakIn("add_all"), LeakIn("other")});
    ASSERT_EQ(process.suppressions.size(), 2) << text;
    EXPECT_EQ(process.suppressions[0].rule, "leak:add");
    EXPECT_EQ(process.suppressions[0].amount, (Amount{4, 20}));
    EXPECT_EQ(process.suppressions[1].rule, "leak:drop it");
    EXPECT_EQ(process.suppressions[1].amount, Amount{});
  }
}

TEST(Suppressions, ABadRuleIsRefusedWithItsLine) {
  for (const std::string rule : {"add", "race:add", "leak:", "leak:^$", "{", "LEAK:add"}) {
    const absl::Status status = Suppressions().Parse("leak:a\r\n\r\n" + rule, "my.supp");
    EXPECT_TRUE(absl::IsInvalidArgument(status)) << rule;
    EXPECT_THAT(std::string(status.message()), HasSubstr("my.supp:3: "));
  }
}

TEST(Suppressions, WhatHangsOnlyFromAnExcusedBlockIsExcused) {
  std::vector<Site> sites = {LeakIn("owner"), LeakIn("all", Verdict::kIndirectlyLost),
                             LeakIn("half", Verdict::kIndirectlyLost)};
  sites[0].owned_losses = {{SiteId{1}, {2, 10}}, {SiteId{2}, {1, 5}}};
  const Process process = Suppress("leak:owner", sites);
  EXPECT_EQ(process.sites[1].suppressed_by, "leak:owner");
  EXPECT_EQ(process.sites[2].suppressed_by, "");
}

}  // namespace
}  // namespace mlbpf
