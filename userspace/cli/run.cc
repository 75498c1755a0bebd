#include <unistd.h>

#include "app/target_flags.h"
#include "cli/commands.h"
#include "cli/reporting_run.h"

namespace mlbpf {
namespace {

class RunCommand : public Command {
  void AddFlags(Flags& flags) override {
    AddTraceFlags(flags, &flags_);
    AddWatchSiteFlag(flags, &flags_.collector.probes);
    flags.Switch("--wait-for-client", "Start the command only once a client of --listen has come",
                 &wait_for_client_);
    flags.Rest("COMMAND", &command_);
  }

  absl::StatusOr<int> Run() override {
    RETURN_IF_ERROR(CheckCommand(command_));
    if (wait_for_client_ && flags_.listen.address.empty()) {
      return absl::InvalidArgumentError("--wait-for-client needs --listen");
    }
    flags_.collector.scan = !flags_.no_scan;
    Launcher::Prepare(flags_.collector);
    ASSIGN_OR_RETURN(const std::unique_ptr<ReportingRun> run,
                     ReportingRun::Start(flags_, STDERR_FILENO));
    if (wait_for_client_) RETURN_IF_ERROR(run->AwaitClient());
    ASSIGN_OR_RETURN(const std::unique_ptr<Launcher> launcher,
                     Launcher::Start(run->runner().self(), run->runner().collector(), command_));
    Snapshot snapshot = run->Run(*launcher);

    return StatusOfRun(*launcher, command_, [&] { return run->Report(std::move(snapshot)); });
  }

  TraceFlags flags_;
  bool wait_for_client_ = false;
  std::vector<std::string> command_;
};

}  // namespace

std::unique_ptr<Command> MakeRunCommand() { return std::make_unique<RunCommand>(); }

}  // namespace mlbpf
