#include <unistd.h>

#include "cli/capture.h"
#include "cli/commands.h"
#include "session/follower.h"

namespace mlbpf {
namespace {

constexpr size_t kEndedProcessesKept = 1000;

class AllPidsCommand : public Command {
  void AddFlags(Flags& flags) override { AddCaptureFlags(flags, &flags_); }

  absl::StatusOr<int> Run() override {
    flags_.session.max_ended = kEndedProcessesKept;
    ASSIGN_OR_RETURN(const std::unique_ptr<Capture> capture, Capture::Start(flags_, STDOUT_FILENO));
    ASSIGN_OR_RETURN(const std::unique_ptr<Follower> follower,
                     Follower::Start(capture->session(), {.all = true}));
    PrintNote("Tracing every process. Ctrl-C stops.");
    return capture->Report(capture->Run(*follower));
  }

  CaptureFlags flags_;
};

}  // namespace

std::unique_ptr<Command> MakeAllPidsCommand() { return std::make_unique<AllPidsCommand>(); }

}  // namespace mlbpf
