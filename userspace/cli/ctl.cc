#include <unistd.h>

#include "absl/strings/str_cat.h"
#include "base/fd.h"
#include "cli/commands.h"
#include "cli/connect.h"

namespace mlbpf {
namespace {

class CtlCommand : public Command {
  void AddFlags(Flags& flags) override {
    flags.Arguments("add|remove|quit",
                    "add: trace every call of PID. remove: monitor only its counters. quit: stop",
                    1, 1, [this](const std::string& word) {
                      action_ = word;
                      return Flags::ParseWord(word, {"add", "remove", "quit"}).status();
                    });
    flags.Arguments("PID", "The process to add or remove", 0, 1,
                    [this](const std::string& text) -> absl::Status {
                      ASSIGN_OR_RETURN(pid_, Flags::ParseInteger(text, 1, INT32_MAX));
                      return absl::OkStatus();
                    });
    AddConnectFlags(flags, &connect_);
  }

  absl::StatusOr<int> Run() override {
    if ((action_ == "quit") == pid_.has_value()) {
      return absl::InvalidArgumentError(action_ + (pid_ ? " takes no PID" : " needs a PID"));
    }
    ASSIGN_OR_RETURN(const std::string done, Control(ClientOf(connect_)));
    RETURN_IF_ERROR(WriteAll(STDOUT_FILENO, done + "\n"));
    return kExitClean;
  }

  absl::StatusOr<std::string> Control(const ServiceClient& service) const {
    if (action_ == "add") {
      RETURN_IF_ERROR(service.Add(*pid_));
      return absl::StrCat("Every call of pid ", *pid_, " is now traced, whatever it costs.");
    }
    if (action_ == "remove") {
      RETURN_IF_ERROR(service.Remove(*pid_));
      return absl::StrCat("Only the counters of pid ", *pid_, " are now monitored.");
    }
    RETURN_IF_ERROR(service.Quit());
    return "The service has stopped.";
  }

  std::string action_;
  std::optional<pid_t> pid_;
  ConnectFlags connect_;
};

}  // namespace

std::unique_ptr<Command> MakeCtlCommand() { return std::make_unique<CtlCommand>(); }

}  // namespace mlbpf
