#include <unistd.h>

#include "absl/strings/str_cat.h"
#include "agent/agent.h"
#include "front/dispatch.h"
#include "front/doctor.h"
#include "front/log.h"
#include "front/policy_flags.h"
#include "front/target_flags.h"
#include "session/follower.h"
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
    flags_.session.scan = !flags_.no_scan;
    Launcher::Prepare(flags_.session);
    ASSIGN_OR_RETURN(const std::unique_ptr<Agent> agent, Agent::Start(flags_));
    ASSIGN_OR_RETURN(const std::unique_ptr<Launcher> launcher,
                     Launcher::Start(agent->self(), agent->session(), command_));
    agent->Run(*launcher);
    return StatusOfRun(*launcher, command_, [&] { return agent->Finish(); });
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
    flags_.session.keep_blocks_of_ended = false;
    flags_.session.is_service = true;
    ASSIGN_OR_RETURN(const std::unique_ptr<Agent> agent, Agent::Start(flags_));
    ASSIGN_OR_RETURN(const std::unique_ptr<Follower> follower,
                     Follower::Start(agent->session(), selection_));
    PrintNote(
        absl::StrCat("Tracing ", FormatCount(follower->count(), "process"), ". Ctrl-C stops."));
    agent->Run(*follower);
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
    flags_.session.keep_blocks_of_ended = false;
    ASSIGN_OR_RETURN(const std::unique_ptr<Agent> agent, Agent::Start(flags_));
    ASSIGN_OR_RETURN(const std::unique_ptr<Watch> watch,
                     Watch::Start(agent->session(), policy_, flags_.capture_path));
    PrintNote("Watching every process.");
    agent->Run(*watch);
    starts_again = agent->IsWornOut();
    return agent->Finish();
  }

  AgentFlags flags_ = {.schedule = {.interval = absl::Minutes(1)}};
  Policy policy_;
  bool syslog_ = false;
};

std::unique_ptr<Command> MakeAgentDoctor() {
  SessionOptions options;
  PlanMemory(kUsualAgentMemory, options);
  return MakeDoctorCommand(std::make_shared<LocalElfReader>(), /*is_confined=*/false,
                           options.capture);
}

const std::vector<CommandEntry> kAgentCommands = {
    {"run", "Trace a command and its children from the first instruction",
     [] { return std::make_unique<AgentRun>(); }},
    {"attach", "Trace running processes and their children",
     [] { return std::make_unique<AgentAttach>(); }},
    {"--all-pids", "Watch every process, in the foreground",
     [] { return std::make_unique<AgentAllPids>(); }},
    {"doctor", "Say whether this kernel can run the agent, and what to change", MakeAgentDoctor},
};

}  // namespace
}  // namespace mlbpf

int main(int argc, char** argv) {
  const int status = mlbpf::RunProgram(
      {"mlbpf-agent",
       "Captures leaks and bad frees on a board, for mlbpf on a workstation to name.",
       mlbpf::kAgentCommands},
      {argv + 1, argv + argc});
  if (mlbpf::starts_again) execvp(argv[0], argv);
  return status;
}
