#include <unistd.h>

#include <algorithm>

#include "absl/strings/str_format.h"
#include "base/fd.h"
#include "cli/commands.h"
#include "symbolizer/names/symbolizer.h"

namespace mlbpf {
namespace {

struct CommandEntry {
  std::string name;
  std::string summary;
  std::unique_ptr<Command> (*make)();
};

constexpr char kAllPids[] = "--all-pids";

const std::vector<CommandEntry> kCommands = {
    {"run", "Trace a command and its children from the first instruction", MakeRunCommand},
    {"attach", "Trace running processes and their children", MakeAttachCommand},
    {kAllPids, "Watch every process, in the foreground; the service runs this", MakeAllPidsCommand},
    {"watch", "Say who writes to an address of a running process", MakeWatchCommand},
    {"status", "Show the running service at a glance", MakeStatusCommand},
    {"top", "Show processes and sites live, in a terminal", MakeTopCommand},
    {"snapshot", "Ask the service for a snapshot now", MakeSnapshotCommand},
    {"ctl", "Steer the service: add PID, remove PID or quit", MakeCtlCommand},
    {"report", "Print one snapshot of a history", MakeReportCommand},
    {"diff", "Say what changed between two snapshots, by process and by site", MakeDiffCommand},
    {"history", "List the snapshots of a history, with growth over time", MakeHistoryCommand},
    {"show", "Say where one block or handle was opened and closed", MakeShowCommand},
    {"export", "Write a snapshot for pprof, flame graphs, ms_print or a browser",
     MakeExportCommand},
    {"web", "Serve a history or the service to a browser", MakeWebCommand},
    {"doctor", "Say whether this kernel can run mlbpf, and what to change", MakeDoctorCommand},
};

std::string Usage() {
  std::string text =
      "Finds memory leaks and bad frees in unmodified processes.\n"
      "Usage: mlbpf COMMAND [OPTIONS]\n\nCommands:\n";
  for (const CommandEntry& entry : kCommands) {
    absl::StrAppendFormat(&text, "  %-12s%s\n", entry.name, entry.summary);
  }
  return text + "\nSee a command's options with: mlbpf COMMAND --help\n";
}

absl::StatusOr<int> Answer(const std::string& text) {
  RETURN_IF_ERROR(WriteAll(STDOUT_FILENO, text));
  return kExitClean;
}

absl::StatusOr<int> Dispatch(std::vector<std::string> arguments) {
  if (arguments.empty()) {
    WriteAll(STDERR_FILENO, Usage()).IgnoreError();
    return kExitUsage;
  }
  if (arguments[0] == "help" && arguments.size() > 1) arguments = {arguments[1], "--help"};
  // --all-pids is an option to its users, so others may come before it.
  auto word = arguments.begin();
  if (const auto all_pids = std::ranges::find(arguments, kAllPids);
      word->starts_with('-') && all_pids != arguments.end()) {
    word = all_pids;
  }
  if (*word == "help" || *word == "--help" || *word == "-h") return Answer(Usage());
  if (*word == "--version") return Answer("mlbpf " MLBPF_VERSION "\n");
  const auto entry = std::ranges::find(kCommands, *word, &CommandEntry::name);
  if (entry == kCommands.end()) {
    return WithHint(absl::InvalidArgumentError("'" + *word + "' is not a command"),
                    "See the commands with: mlbpf --help");
  }
  arguments.erase(word);
  return ParseAndRun(*entry->make(), "mlbpf " + entry->name, entry->summary, std::move(arguments));
}

}  // namespace
}  // namespace mlbpf

int main(int argc, char** argv) {
  mlbpf::ServeIfSymbolizerChild(argc, argv);
  const absl::StatusOr<int> status = mlbpf::Dispatch({argv + 1, argv + argc});
  if (status.ok()) return *status;
  mlbpf::PrintError(status.status());
  return absl::IsInvalidArgument(status.status()) ? mlbpf::kExitUsage : mlbpf::kExitFailure;
}
