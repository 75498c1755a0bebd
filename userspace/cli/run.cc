#include <unistd.h>

#include "cli/capture.h"
#include "cli/commands.h"
#include "session/launcher.h"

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
    if (command_.empty()) {
      return WithHint(absl::InvalidArgumentError("run needs a command"),
                      "For example: mlbpf run -- ls -l");
    }
    if (wait_for_client_ && flags_.listen.address.empty()) {
      return absl::InvalidArgumentError("--wait-for-client needs --listen");
    }
    // A scan must know which memory is the allocator's, because freed blocks keep stale pointers.
    if (!flags_.no_scan && !flags_.session.report_mappings) {
      flags_.session.capture.heaps.push_back(MmapHeap());
    }
    ASSIGN_OR_RETURN(const std::unique_ptr<Capture> capture, Capture::Start(flags_, STDERR_FILENO));
    if (wait_for_client_) RETURN_IF_ERROR(capture->AwaitClient());
    ASSIGN_OR_RETURN(const std::unique_ptr<Launcher> launcher,
                     Launcher::Start(capture->self(), capture->session(), command_));
    Snapshot snapshot = capture->Run(*launcher);

    const int command_status = launcher->command_status().value_or(0);
    if (const int error = launcher->ExecError()) {
      PrintError(WithHint(ErrnoError("cannot run " + command_.front(), error),
                          error == ENOENT ? "Check its spelling, and PATH"
                                          : "Check that it is an executable file"));
      return command_status;
    }
    const absl::StatusOr<int> status = capture->Report(std::move(snapshot));
    if (command_status == 0) return status;
    if (!status.ok()) PrintError(status.status());
    return command_status;
  }

  CaptureFlags flags_;
  bool wait_for_client_ = false;
  std::vector<std::string> command_;
};

}  // namespace

std::unique_ptr<Command> MakeRunCommand() { return std::make_unique<RunCommand>(); }

}  // namespace mlbpf
