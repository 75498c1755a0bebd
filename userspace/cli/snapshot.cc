#include <unistd.h>

#include "absl/strings/str_cat.h"
#include "base/fd.h"
#include "cli/commands.h"
#include "cli/connect.h"

namespace mlbpf {
namespace {

class SnapshotCommand : public Command {
  void AddFlags(Flags& flags) override {
    flags.Text("--name", "NAME", "Name it, so that it holds single blocks and is never thinned",
               &name_);
    AddConnectFlags(flags, &connect_);
  }

  absl::StatusOr<int> Run() override {
    ASSIGN_OR_RETURN(const int64_t number, ClientOf(connect_).TakeSnapshot(name_));
    RETURN_IF_ERROR(WriteAll(
        STDOUT_FILENO, absl::StrCat("Saved snapshot ", number, ". See it with: mlbpf report @",
                                    number, connect_.ToFlags(), "\n")));
    return kExitClean;
  }

  std::string name_;
  ConnectFlags connect_;
};

}  // namespace

std::unique_ptr<Command> MakeSnapshotCommand() { return std::make_unique<SnapshotCommand>(); }

}  // namespace mlbpf
