#include "service/service_config.h"

#include <regex>

#include "gmock/gmock.h"
#include "tests/support/paths.h"

namespace mlbpf::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

class Config : public testing::Test {
 protected:
  absl::StatusOr<ServiceConfig> Load(const std::string& text, std::vector<Setting> given = {}) {
    RETURN_IF_ERROR(WriteFile(path_, text));
    return LoadServiceConfig({path_, std::move(given)});
  }

  std::string Refusal(const std::string& text, std::vector<Setting> given = {}) {
    const absl::Status status = Load(text, std::move(given)).status();
    EXPECT_TRUE(absl::IsInvalidArgument(status)) << status;
    return std::string(status.message()) + " " + HintOf(status);
  }

  TempDir scratch_;
  const std::string path_ = scratch_ / "mlbpf.toml";
};

TEST_F(Config, AnEmptyOneGivesTheDefaults) {
  const ServiceConfig config = Load("").value();
  EXPECT_EQ(config.trace.schedule.interval, absl::Minutes(1));
  EXPECT_EQ(config.trace.outputs.history_path, "/var/lib/mlbpf/history.mlbpf");
  EXPECT_EQ(config.trace.outputs.keep, 256 << 20);
  EXPECT_EQ(config.socket, "/run/mlbpf/mlbpf.sock");
}

TEST_F(Config, ReadsEachKindOfValueAlsoAsWindowsSavesIt) {
  const std::string text =
      "interval = '10s' # often\noutput = \"/é.mlbpf\"\nkeep = 1_000_000\nsyslog = true\n"
      "why = false\nheap = [\n'mmap',\n'fd',\n]\n";
  for (const std::string& saved :
       {text, "\xef\xbb\xbf" + std::regex_replace(text, std::regex("\n"), "\r\n")}) {
    const ServiceConfig config = Load(saved).value();
    EXPECT_EQ(config.trace.schedule.interval, absl::Seconds(10));
    EXPECT_EQ(config.trace.outputs.history_path, "/é.mlbpf");
    EXPECT_EQ(config.trace.outputs.keep, 1'000'000);
    EXPECT_TRUE(config.syslog);
    EXPECT_FALSE(config.trace.collector.explain);
    EXPECT_THAT(config.values.at("heap"), ElementsAre("mmap", "fd"));
  }
}

TEST_F(Config, TheCommandLineReplacesAKeyWithAllItsValues) {
  const ServiceConfig config = Load("interval = '10s'\nheap = ['mmap']\ndepth = 9\nsyslog = false",
                                    {{"interval", "2s"}, {"heap", "fd"}, {"syslog", "true"}})
                                   .value();
  EXPECT_EQ(config.trace.schedule.interval, absl::Seconds(2));
  EXPECT_EQ(config.trace.collector.probes.heaps.size(), 1);
  EXPECT_EQ(config.trace.collector.probes.heaps.back().name, "fd");
  EXPECT_EQ(config.trace.collector.probes.depth, 9);
  EXPECT_TRUE(config.syslog);
  EXPECT_THAT(Refusal("interval = 'soon'", {{"interval", "2s"}}), HasSubstr("line 1: interval: "));
}

TEST_F(Config, ExactAndABudgetExcludeEachOtherUnlessTheCommandLineDecides) {
  EXPECT_THAT(Refusal("exact = true\npin = ['name:a']"),
              HasSubstr("line 2: pin: it does not go with --exact"));
  EXPECT_THAT(Refusal("", {{"exact", "true"}, {"budget", "1%"}}),
              HasSubstr("--budget: it does not"));
  EXPECT_TRUE(
      Load("budget = '1%'", {{"exact", "true"}}).value().trace.collector.probes.for_everyone);
  const ServiceConfig budgeted = Load("exact = true", {{"budget", "1%"}}).value();
  EXPECT_FALSE(budgeted.trace.collector.probes.for_everyone);
  EXPECT_EQ(budgeted.policy.budget, 0.01);
}

TEST_F(Config, AMistakeIsRefusedWithItsLineAndKey) {
  for (const auto& [line, words] : {
           std::pair("intervall = '1s'", "line 3: intervall: there is no such key"),
           {"max_sites = 5", "Did you mean: max-sites"},
           {"interval = 10s", "line 3: interval = 10s: "},
           {"interval = 10", "line 3: interval: "},
           {"interval = '0s'", "line 3: interval: it must be above zero"},
           {"interval = ['1s', '2s']", "line 3: interval: it takes one value, not a list"},
           {"depth = 8", "line 3: depth = 8: "},
           {"keep = '1KiB'", "line 3: keep: it must be at least 64 KiB"},
           {"top = 1.5", "line 3: top: '1.5' is not a whole number"},
           {"syslog = 'no'", "line 3: syslog: it takes true or false"},
           {"output = true", "line 3: output: it takes a number, or text"},
           {"output = \"a\\u0000b\"", "line 3: output: "},
           {"socket = ''", "line 3: socket: the path is empty"},
           {"group = 'no such group'", "line 3: group: there is no group"},
           {"heap = ['fd',\n'pile']", "line 4: heap: 'pile' is not one of"},
           {"config = 'other.toml'", "line 3: config: there is no such key"},
           {"[service]\ntop = 1", "line 3: service: a config has no sections"},
           {"min-size = 9\nmax-size = 8", "--min-size is above --max-size"},
       }) {
    const std::string refusal = Refusal(std::string("# A comment.\ndepth = 9\n") + line);
    EXPECT_THAT(refusal, HasSubstr(words));
    EXPECT_THAT(refusal, HasSubstr(path_));
  }
}

TEST_F(Config, AFileThatIsMissingEndlessOrNotUtf8IsRefused) {
  EXPECT_THAT(Refusal(std::string("\xff\xfet\0o\0p\0", 8)), HasSubstr("UTF-16"));
  for (const auto& [path, words] : {std::pair(scratch_ / "none", "No such file"),
                                    {scratch_.path(), "Is a directory"},
                                    {"/dev/zero", "larger than"}}) {
    EXPECT_THAT(std::string(LoadServiceConfig({path}).status().message()), HasSubstr(words));
  }
}

TEST_F(Config, SaysWhichChangesNeedARestart) {
  const ServiceConfig running = Load("depth = 9\ntop = 3\nheap = 'fd'").value();
  const auto keys = [&](const std::string& text) {
    return KeysNeedingRestart(running, Load(text).value());
  };
  EXPECT_THAT(keys("top = 3\ndepth = '9'\nheap = ['fd']\ninterval = '1s'\nkeep = '1M'\nwhy = "
                   "false\nbudget = '1%'"),
              IsEmpty());
  EXPECT_THAT(keys("depth = 8\nheap = 'fd'\nsocket = '/s'"), ElementsAre("depth", "socket", "top"));
}

TEST_F(Config, ThePackagedOneSetsNothingAndEachOfItsExamplesIsAKey) {
  const std::string text = ReadFile(SourcePath("packaging/mlbpf.toml")).value();
  EXPECT_THAT(Load(text).value().values, IsEmpty());
  ServiceConfig config;
  OptionTable options;
  AddServiceFlags(options, &config);
  ASSERT_TRUE(WriteFile(path_, std::regex_replace(text, std::regex("\n#([a-z])"), "\n$1")).ok());
  EXPECT_GT(ReadConfig(path_, options).value().size(), 5);
}

}  // namespace
}  // namespace mlbpf::test
