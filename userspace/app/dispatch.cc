#include "app/dispatch.h"

#include <unistd.h>

#include <algorithm>

#include "absl/strings/str_format.h"
#include "base/fd.h"

namespace mlbpf {
namespace {

std::string Usage(const CommandLineProgram& program) {
  std::string text = absl::StrFormat("%s\nUsage: %s COMMAND [OPTIONS]\n\nCommands:\n",
                                     program.purpose, program.name);
  for (const CommandEntry& entry : program.commands) {
    absl::StrAppendFormat(&text, "  %-12s%s\n", entry.name, entry.summary);
  }
  return text + "\nSee a command's options with: " + program.name + " COMMAND --help\n";
}

absl::StatusOr<int> Answer(const std::string& text) {
  RETURN_IF_ERROR(WriteAll(STDOUT_FILENO, text));
  return kExitClean;
}

absl::StatusOr<int> Dispatch(const CommandLineProgram& program,
                             std::vector<std::string> arguments) {
  if (arguments.empty()) {
    WriteAll(STDERR_FILENO, Usage(program)).IgnoreError();
    return kExitUsage;
  }
  if (arguments[0] == "help" && arguments.size() > 1) arguments = {arguments[1], "--help"};
  const auto find = [&](const std::string& name) {
    return std::ranges::find(program.commands, name, &CommandEntry::name);
  };
  const auto is_command_option = [&](const std::string& word) {
    return word.starts_with('-') && find(word) != program.commands.end();
  };
  auto word = arguments.begin();
  if (word->starts_with('-') && std::ranges::any_of(arguments, is_command_option)) {
    word = std::ranges::find_if(arguments, is_command_option);
  }
  if (*word == "help" || *word == "--help" || *word == "-h") return Answer(Usage(program));
  if (*word == "--version") return Answer(program.name + " " MLBPF_VERSION "\n");
  const auto entry = find(*word);
  if (entry == program.commands.end()) {
    return WithHint(absl::InvalidArgumentError("'" + *word + "' is not a command"),
                    "See the commands with: " + program.name + " --help");
  }
  arguments.erase(word);
  return ParseAndRun(*entry->make(), program.name + " " + entry->name, entry->summary,
                     std::move(arguments));
}

}  // namespace

int RunProgram(const CommandLineProgram& program, std::vector<std::string> arguments) {
  const absl::StatusOr<int> status = Dispatch(program, std::move(arguments));
  if (status.ok()) return *status;
  PrintError(status.status());
  return absl::IsInvalidArgument(status.status()) ? kExitUsage : kExitFailure;
}

}  // namespace mlbpf
