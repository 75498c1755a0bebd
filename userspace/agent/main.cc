#include <unistd.h>

#include <memory>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "agent/agent.h"
#include "agent/memory_plan.h"
#include "app/command.h"
#include "app/dispatch.h"
#include "app/doctor.h"
#include "app/log.h"
#include "app/policy_flags.h"
#include "app/target_flags.h"
#include "base/name_services.h"
#include "base/status.h"
#include "base/units.h"
#include "collector/attacher.h"
#include "collector/launch_probes.h"
#include "collector/launcher.h"
#include "collector/monitor_policy.h"
#include "collector/options.h"
#include "collector/system_monitor.h"
#include "proc/selection.h"
#include "symbolizer/elf/local_elf_reader.h"

namespace mlbpf {
namespace {

bool starts_again = false;

class AgentRun : public Command {
  void AddFlags(Flags& flags) override {
    AddAgentFlags(flags, &flags_);
    flags.Rest("COMMAND", &command_);
  }

  absl::StatusOr<int> Run() override {
    RETURN_IF_ERROR(CheckCommand(command_));
    flags_.collector.scan = !flags_.no_scan;
    LaunchProbes::Prepare(flags_.collector);
    ASSIGN_OR_RETURN(const std::unique_ptr<Agent> agent, Agent::Start(flags_));
    LaunchProbes probes(agent->collector());
    ASSIGN_OR_RETURN(const std::unique_ptr<Launcher> launcher,
                     Launcher::Start(agent->self(), probes, {command_}));
    agent->Run(*launcher);
    return StatusOfRun(*launcher, [&] { return agent->Finish(); });
  }

  AgentFlags flags_;
  std::vector<std::string> command_;
};

class AgentAttach : public Command {
  void AddFlags(Flags& flags) override {
    AddSelectionFlags(flags, &selection_);
    AddAgentFlags(flags, &flags_);
  }

  absl::StatusOr<int> Run() override {
    RETURN_IF_ERROR(CheckSelection(selection_));
    flags_.collector.inspects = true;
    flags_.collector.keep_blocks_of_ended = false;
    ASSIGN_OR_RETURN(const std::unique_ptr<Agent> agent, Agent::Start(flags_));
    ASSIGN_OR_RETURN(const std::unique_ptr<Attacher> attacher,
                     Attacher::Start(agent->collector(), selection_));
    PrintNote(
        absl::StrCat("Tracing ", FormatCount(attacher->count(), "process"), ". Ctrl-C stops."));
    agent->Run(*attacher);
    return agent->Finish();
  }

  AgentFlags flags_;
  Selection selection_;
};

class AgentAllPids : public Command {
  void AddFlags(Flags& flags) override {
    AddAgentFlags(flags, &flags_);
    AddPolicyFlags(flags, &policy_);
    flags.Switch("--syslog", "Log to syslog, not to standard error", &syslog_);
  }

  absl::StatusOr<int> Run() override {
    if (syslog_) SetLogTarget(LogTarget::kSyslog);
    SystemMonitor::Prepare(flags_.collector);
    flags_.collector.keep_blocks_of_ended = false;
    ASSIGN_OR_RETURN(const std::unique_ptr<Agent> agent, Agent::Start(flags_));
    ASSIGN_OR_RETURN(const std::unique_ptr<SystemMonitor> monitor,
                     SystemMonitor::Start(agent->collector(), policy_, flags_.capture_path));
    PrintNote("Watching every process.");
    agent->Run(*monitor);
    starts_again = agent->IsRingExhausted();
    return agent->Finish();
  }

  AgentFlags flags_ = {.schedule = {.interval = absl::Minutes(1)}};
  MonitorPolicy policy_;
  bool syslog_ = false;
};

std::unique_ptr<Command> MakeAgentDoctor() {
  CollectorOptions options;
  PlanMemory(kUsualAgentMemory, options);
  return MakeDoctorCommand(std::make_shared<LocalElfReader>(), /*is_confined=*/false,
                           options.probes);
}

const std::vector<CommandEntry> kAgentCommands = {
    {"run", "Trace a command and its children from the first instruction",
     [] { return std::make_unique<AgentRun>(); }},
    {"attach", "Trace running processes and their children",
     [] { return std::make_unique<AgentAttach>(); }},
    {"--all-pids", "Monitor every process, in the foreground",
     [] { return std::make_unique<AgentAllPids>(); }},
    {"doctor", "Say whether this kernel can run the agent, and what to change", MakeAgentDoctor},
};

}  // namespace
}  // namespace mlbpf

int main(int argc, char** argv) {
  mlbpf::KeepNameServicesBuiltIn();
  const int status = mlbpf::RunProgram(
      {"mlbpf-agent", "Records leaks and bad frees on a board, for mlbpf on a workstation to name.",
       mlbpf::kAgentCommands},
      {argv + 1, argv + argc});
  if (mlbpf::starts_again) execvp(argv[0], argv);
  return status;
}
