#include <unistd.h>

#include "absl/strings/str_cat.h"
#include "cli/capture.h"
#include "cli/commands.h"
#include "front/target_flags.h"
#include "session/follower.h"
#include "session/resource_check.h"

namespace mlbpf {
namespace {

class AttachCommand : public Command {
  void AddFlags(Flags& flags) override {
    AddSelectionFlags(flags, &selection_);
    AddCaptureFlags(flags, &flags_);
    AddWatchSiteFlag(flags, &flags_.session.capture);
  }

  absl::StatusOr<int> Run() override {
    RETURN_IF_ERROR(CheckSelection(selection_));
    ASSIGN_OR_RETURN(const std::unique_ptr<Capture> capture, Capture::Start(flags_, STDOUT_FILENO));
    Session& session = capture->session();
    ASSIGN_OR_RETURN(const std::unique_ptr<Follower> follower,
                     Follower::Start(session, selection_));
    if (follower->count() == 0) {
      PrintNote("Tracing starts when a process has " + selection_.Describe() + ". Ctrl-C stops.");
    } else {
      // Counters alone can still show growth, but only over time.
      if (follower->SeesNothing() && !flags_.schedule.interval) {
        return capture->Report(session.Finish());
      }
      RETURN_IF_ERROR(CheckResourcesWereFound(session.instruments().tracer));
      PrintNote(absl::StrCat("Tracing ", follower->count(),
                             follower->count() == 1 ? " process" : " processes",
                             ". Ctrl-C stops."));
    }
    follower->OnMatch([](pid_t pid) { PrintNote(absl::StrCat("Tracing pid ", pid, ".")); });
    return capture->Report(capture->Run(*follower));
  }

  CaptureFlags flags_;
  Selection selection_;
};

}  // namespace

std::unique_ptr<Command> MakeAttachCommand() { return std::make_unique<AttachCommand>(); }

}  // namespace mlbpf
