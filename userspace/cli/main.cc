#include <filesystem>
#include <string>

#include "app/dispatch.h"
#include "app/doctor.h"
#include "base/name_services.h"
#include "cli/commands.h"
#include "symbolizer/names/symbolizer.h"

namespace mlbpf {
namespace {

const std::vector<CommandEntry> kCommands = {
    {"inspect", "Say what running processes hold and have lost, without probes",
     MakeInspectCommand},
    {"run", "Trace a command and its children from the first instruction", MakeRunCommand},
    {"attach", "Trace running processes and their children", MakeAttachCommand},
    {"--all-pids", "Monitor every process, in the foreground; the service runs this",
     MakeAllPidsCommand},
    {"--connect", "Pull an agent's snapshots, or its capture file, into a history",
     MakePullCommand},
    {"watch", "Say who writes to an address of a running process", MakeWatchCommand},
    {"status", "Show the running service at a glance", MakeStatusCommand},
    {"top", "Show processes and sites live, in a terminal", MakeTopCommand},
    {"snapshot", "Ask the service for a snapshot now", MakeSnapshotCommand},
    {"ctl", "Control the service: add PID, remove PID or quit", MakeCtlCommand},
    {"report", "Print one snapshot of a history", MakeReportCommand},
    {"diff", "Say what changed between two snapshots, by process and by site", MakeDiffCommand},
    {"history", "List the snapshots of a history, with growth over time", MakeHistoryCommand},
    {"show", "Say where one block or handle was opened and closed", MakeShowCommand},
    {"export", "Write a snapshot for pprof, flame graphs, ms_print or a browser",
     MakeExportCommand},
    {"web", "Serve a history or the service to a browser", MakeWebCommand},
    {"doctor", "Say whether this kernel can run mlbpf, and what to change",
     [] {
       return MakeDoctorCommand(std::make_shared<ConfinedSymbolizer>(SymbolizerOptions()),
                                /*is_confined=*/true, {});
     }},
};

}  // namespace
}  // namespace mlbpf

int main(int argc, char** argv) {
  mlbpf::ServeIfSymbolizerChild(argc, argv);
  mlbpf::KeepNameServicesBuiltIn();
  // A link by valgrind's own name serves the scripts that cannot be told another.
  const std::string name = std::filesystem::path(argc > 0 ? argv[0] : "").filename();
  if (name == "mlbpf-memcheck" || name == "valgrind")
    return mlbpf::RunMemcheck({argv + 1, argv + argc});
  return mlbpf::RunProgram(
      {"mlbpf", "Finds memory leaks and bad frees in unmodified processes.", mlbpf::kCommands},
      {argv + 1, argv + argc});
}
