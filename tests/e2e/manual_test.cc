// The manual, against the built program. tests/vm/ runs the README's commands for the service.
#include <csignal>
#include <filesystem>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "gmock/gmock.h"
#include "tests/support/pid_namespace.h"
#include "tests/support/readme.h"
#include "tests/support/toolchain.h"

namespace mlbpf::test::manual_test {
namespace {

using ::testing::HasSubstr;

std::vector<std::filesystem::path> Pages() {
  std::vector<std::filesystem::path> pages = {SourcePath("README.md")};
  for (const auto& entry : std::filesystem::directory_iterator(SourcePath("docs"))) {
    if (entry.path().extension() == ".md") pages.push_back(entry.path());
  }
  return pages;
}

// Those of mlbpf and the agent, quoted or in blocks.
std::vector<std::string> CommandsOf(const std::filesystem::path& page) {
  const std::string text = ReadFile(page).value();
  const std::regex command("`(mlbpf(?:-agent)? [^`]+)`|\n(mlbpf(?:-agent)? [^#\n]+)");
  std::vector<std::string> commands;
  bool in_block = false;
  for (const std::string& part : std::vector<std::string>(absl::StrSplit(text, "```"))) {
    for (std::sregex_iterator match(part.begin(), part.end(), command), end; match != end;
         ++match) {
      if ((*match)[1].matched || in_block)
        commands.push_back((*match)[1].str() + (*match)[2].str());
    }
    in_block = !in_block;
  }
  return commands;
}

Outcome Type(const std::string& command, const TempDir& folder) {
  const std::string folder_of_program = command.starts_with("./") ? SourcePath("") : BuildPath("");
  Child typed({"env", "-C", folder.path(), "sh", "-c", "exec " + folder_of_program + command});
  // These go on until Ctrl-C.
  if (command.find("--interval") != command.npos || command.starts_with("mlbpf web")) {
    typed.AwaitOutput("Ctrl-C");
    typed.Signal(SIGINT);
  }
  return typed.Wait();
}

bool BuildsAnAgent(const std::string& command) { return command.starts_with("./dev agent"); }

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
    if (BuildsAnAgent(command)) continue;
    const Outcome outcome = Type(absl::StrReplaceAll(command, {{"PID", absl::StrCat(target.pid())},
                                                               {"--duration 10s", "--duration 1s"},
                                                               {"--duration 3m", "--duration 1s"}}),
                                 folder);
    EXPECT_EQ(outcome.status, 0) << command << "\n" << outcome.err;
  }
}

TEST(CrossCompiledAgent, IsBuiltByTheCommandInTheReadme) {
  const std::vector<std::string> commands = ReadmeCommands(/*of_the_service=*/false);
  ASSERT_EQ(std::ranges::count_if(commands, BuildsAnAgent), 1);
  const Outcome outcome = Type(*std::ranges::find_if(commands, BuildsAnAgent), TempDir());
  ASSERT_EQ(outcome.status, 0) << outcome.err;
  const std::string agent = outcome.out.substr(0, outcome.out.find('\n'));
  EXPECT_THAT(Execute({"readelf", "--file-header", agent}).out, HasSubstr("MIPS"));
  EXPECT_LT(std::filesystem::file_size(agent), 8 << 20);
}

TEST(Manual, EachCommandOfFindingALeakWorks) {
  if (!InOwnPidNamespace()) return;
  const TempDir folder;
  const TempDir elsewhere;
  for (const char* name : {"billing", "tests"}) {
    std::filesystem::create_symlink("/bin/true", folder / name);
  }
  std::filesystem::copy_file(Program("core/bystander"), elsewhere / "billing");
  Child target({elsewhere / "billing"});
  target.AwaitOutput("started");
  const std::vector<std::string> commands = CommandsOf(SourcePath("docs/finding-a-leak.md"));
  EXPECT_GE(commands.size(), 9);
  for (const std::string& command : commands) {
    const Outcome outcome =
        Type(absl::StrReplaceAll(command, {{"--duration 1m", "--duration 1s"}}), folder);
    EXPECT_EQ(outcome.status, 0) << command << "\n" << outcome.err;
  }
}

TEST(Manual, GivesCommandsOnlyOptionsThatTheyHave) {
  int checked = 0;
  for (const std::filesystem::path& page : Pages()) {
    for (const std::string& command : CommandsOf(page)) {
      const Command words = absl::StrSplit(command, absl::ByAnyChar(" \n[]"), absl::SkipEmpty());
      const std::string name = words[1] == "$board" ? "--connect" : words[1];
      const std::string help = Execute({BuildPath(words[0]), name, "--help"}).out;
      for (auto word = words.begin() + 2; word != words.end() && *word != "--"; ++word) {
        if (!word->starts_with("--") || *word == "--help") continue;
        EXPECT_THAT(help, testing::ContainsRegex(*word + "[ \n]")) << page << ": " << command;
        ++checked;
      }
    }
  }
  EXPECT_GT(checked, 50);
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
  const std::regex link("\\]\\(([^)#:]*)#?([^):]*)\\)");
  for (const std::filesystem::path& page : Pages()) {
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
}  // namespace mlbpf::test::manual_test
