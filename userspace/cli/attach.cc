#include <unistd.h>

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "cli/capture.h"
#include "cli/commands.h"
#include "session/follower.h"
#include "session/resource_check.h"

namespace mlbpf {
namespace {

class AttachCommand : public Command {
  void AddFlags(Flags& flags) override {
    flags.Arguments("PID", "Processes to trace, with their descendants", 0, INT32_MAX,
                    [this](const std::string& text) -> absl::Status {
                      ASSIGN_OR_RETURN(const int64_t pid, Flags::ParseInteger(text, 1, INT32_MAX));
                      selection_.pids.push_back(static_cast<pid_t>(pid));
                      return absl::OkStatus();
                    });
    flags.Texts("--name", "NAME", "Trace the processes of this name", &selection_.names);
    flags.Texts("--unit", "UNIT", "Trace the processes of this systemd unit", &selection_.units);
    flags.Texts("--cgroup", "PATH", "Trace the processes in this cgroup", &selection_.cgroups);
    flags.Switch("--wait", "Wait for such a process if there is none yet", &selection_.wait);
    AddCaptureFlags(flags, &flags_);
    AddWatchSiteFlag(flags, &flags_.session.capture);
  }

  absl::Status CheckSelection() const {
    if (!selection_.IsOpen() && (selection_.pids.empty() || selection_.wait)) {
      return WithHint(
          absl::InvalidArgumentError(selection_.wait ? "--wait needs --name, --unit or --cgroup"
                                                     : "attach needs a process"),
          "For example: mlbpf attach 4242, or mlbpf attach --name nginx");
    }
    for (const auto* words : {&selection_.names, &selection_.units, &selection_.cgroups}) {
      if (std::ranges::count(*words, std::string()) > 0) {
        return absl::InvalidArgumentError("--name, --unit and --cgroup cannot be empty");
      }
    }
    for (const pid_t pid : selection_.pids) RETURN_IF_ERROR(CheckAttachable(pid));
    return absl::OkStatus();
  }

  absl::StatusOr<int> Run() override {
    RETURN_IF_ERROR(CheckSelection());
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
