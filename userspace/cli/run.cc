#include <unistd.h>

#include "cli/capture.h"
#include "cli/commands.h"
#include "front/target_flags.h"

namespace mlbpf {
namespace {

class RunCommand : public Command {
  void AddFlags(Flags& flags) override {
    AddCaptureFlags(flags, &flags_);
    AddWatchSiteFlag(flags, &flags_.session.capture);
    flags.Switch("--wait-for-client", "Start the command only once a client of --listen has come",
                 &wait_for_client_);
    flags.Rest("COMMAND", &command_);
  }

  absl::StatusOr<int> Run() override {
    RETURN_IF_ERROR(CheckCommand(command_));
    if (wait_for_client_ && flags_.listen.address.empty()) {
      return absl::InvalidArgumentError("--wait-for-client needs --listen");
    }
    flags_.session.scan = !flags_.no_scan;
    Launcher::Prepare(flags_.session);
    ASSIGN_OR_RETURN(const std::unique_ptr<Capture> capture, Capture::Start(flags_, STDERR_FILENO));
    if (wait_for_client_) RETURN_IF_ERROR(capture->AwaitClient());
    ASSIGN_OR_RETURN(const std::unique_ptr<Launcher> launcher,
                     Launcher::Start(capture->self(), capture->session(), command_));
    Snapshot snapshot = capture->Run(*launcher);

    return StatusOfRun(*launcher, command_, [&] { return capture->Report(std::move(snapshot)); });
  }

  CaptureFlags flags_;
  bool wait_for_client_ = false;
  std::vector<std::string> command_;
};

}  // namespace

std::unique_ptr<Command> MakeRunCommand() { return std::make_unique<RunCommand>(); }

}  // namespace mlbpf
