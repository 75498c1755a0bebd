// The manual, against the built program. tests/vm/ runs the README's commands for the service.
#include <csignal>
#include <filesystem>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "gmock/gmock.h"
#include "tests/support/readme.h"
#include "tests/support/toolchain.h"

namespace mlbpf::test {
namespace {

using ::testing::HasSubstr;

TEST(Readme, ItsFirstCommandPrintsWhatItShows) {
  const Outcome outcome = Execute({SourcePath("dev"), "run"});
  EXPECT_EQ(outcome.status, 0) << outcome.err;
  const std::regex varying("pid \\d+|0x[0-9a-f]+");
  const std::string readme = ReadFile(SourcePath("README.md")).value();
  const size_t start = readme.find("leaky_example (pid");
  const std::string shown = readme.substr(start, readme.find("```", start) - start);
  EXPECT_THAT(std::regex_replace(outcome.err, varying, ""),
              HasSubstr(std::regex_replace(shown, varying, "")));
}

TEST(Readme, EachCommandOfItsTableWorks) {
  const TempDir folder;
  std::filesystem::create_symlink("/bin/true", folder / "tests");
  Child target({Program("core/bystander")});
  target.AwaitOutput("started");
  const std::vector<std::string> commands = ReadmeCommands(/*of_the_service=*/false);
  EXPECT_GE(commands.size(), 7);
  for (const std::string& command : commands) {
    Child typed({"env", "-C", folder.path(), "sh", "-c",
                 "exec " + absl::StrReplaceAll(command, {{"mlbpf ", Mlbpf() + " "},
                                                         {"./dev ", SourcePath("dev ")},

                                                         {"PID", absl::StrCat(target.pid())}})});
    // These go on until Ctrl-C.
    if (command.find("--interval") != command.npos || command.starts_with("mlbpf web")) {
      typed.AwaitOutput("Ctrl-C");
      typed.Signal(SIGINT);
    }
    const Outcome outcome = typed.Wait();
    EXPECT_EQ(outcome.status, 0) << command << "\n" << outcome.err;
  }
}

// A row for each option, with all the commands in which it has that meaning.
std::string OptionTable(const std::string& program) {
  std::map<std::pair<std::string, std::string>, std::vector<std::string>> options;
  const std::regex entry("\n  (\\S+(?: \\S+)?)\\s\\s+(.*)");
  const auto entries_of = [&](const Command& command) {
    const std::string help = Execute(command + Command{"--help"}).out;
    std::vector<std::pair<std::string, std::string>> entries;
    for (std::sregex_iterator match(help.begin(), help.end(), entry), end; match != end; ++match) {
      entries.emplace_back((*match)[1], (*match)[2]);
    }
    return entries;
  };
  for (const auto& [command, summary] : entries_of({program})) {
    for (const auto& option : entries_of({program, command})) {
      if (option.first[0] == '-' && option.first != "-h,--help") options[option].push_back(command);
    }
  }
  EXPECT_GT(options.size(), 15);
  std::string table = "| Option | Of | Meaning |\n|---|---|---|\n";
  const auto cell = [](const std::string& text) {
    return absl::StrReplaceAll(text, {{"|", "\\|"}});
  };
  for (const auto& [option, commands] : options) {
    absl::StrAppend(&table, "| `", cell(option.first), "` | ", absl::StrJoin(commands, ", "), " | ",
                    cell(option.second), " |\n");
  }
  return table;
}

TEST(Reference, HasEachCommandAndOptionAsHelpDoes) {
  const std::string tables = "## mlbpf\n\n" + OptionTable(Mlbpf()) + "\n## mlbpf-agent\n\n" +
                             OptionTable(BuildPath("mlbpf-agent"));
  EXPECT_TRUE(ReadFile(SourcePath("docs/options.md"))->ends_with(tables))
      << "docs/options.md should end with:\n"
      << tables;
  const std::string commands = ReadFile(SourcePath("docs/commands.md")).value();
  for (const std::string& line : RunTool({Mlbpf(), "--help"})) {
    if (!line.starts_with("  ")) continue;
    EXPECT_THAT(commands, HasSubstr("`" + line.substr(2, line.find(' ', 2) - 2)));
  }
}

TEST(Manual, EveryLinkLeadsSomewhere) {
  std::vector<std::filesystem::path> pages = {SourcePath("README.md")};
  for (const auto& entry : std::filesystem::directory_iterator(SourcePath("docs"))) {
    if (entry.path().extension() == ".md") pages.push_back(entry.path());
  }
  const std::regex link("\\]\\(([^)#:]*)#?([^):]*)\\)");
  for (const std::filesystem::path& page : pages) {
    const std::string text = ReadFile(page).value();
    for (std::sregex_iterator match(text.begin(), text.end(), link), end; match != end; ++match) {
      const auto target = (*match)[1] == "" ? page : page.parent_path() / (*match)[1].str();
      EXPECT_TRUE(std::filesystem::exists(target)) << page << match->str();
      if ((*match)[2] == "") continue;
      const std::string anchors = absl::StrReplaceAll(
          absl::AsciiStrToLower(ReadFile(target).value_or("")), {{" ", "-"}, {"'", ""}, {"`", ""}});
      EXPECT_TRUE(anchors.find("#-" + (*match)[2].str() + "\n") != anchors.npos)
          << page << match->str();
    }
  }
}

}  // namespace
}  // namespace mlbpf::test
