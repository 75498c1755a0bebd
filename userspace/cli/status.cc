#include <unistd.h>

#include "cli/commands.h"
#include "cli/connect.h"
#include "cli/snapshot_source.h"
#include "outputs/report_flags.h"
#include "report/service_status.h"

namespace mlbpf {
namespace {

class StatusCommand : public Command {
  void AddFlags(Flags& flags) override {
    AddConnectFlags(flags, &connect_);
    AddJsonFlag(flags, &report_);
  }

  absl::StatusOr<int> Run() override {
    RETURN_IF_ERROR(CheckReportFlags(report_, STDOUT_FILENO));
    const ServiceClient service = ClientOf(connect_);
    if (!report_.json_path.empty() && !service.IsAgent()) {
      ASSIGN_OR_RETURN(const std::string history, service.HistoryPath());
      RETURN_IF_ERROR(CheckIsNotHistory(report_.json_path, history));
    }
    ASSIGN_OR_RETURN(const std::string json, service.StatusJson());
    ASSIGN_OR_RETURN(const std::string text,
                     (service.IsAgent() ? AgentStatusText : StatusText)(json));
    const std::string next = "See the last snapshot with: mlbpf report" + connect_.ToFlags() + "\n";
    RETURN_IF_ERROR(WriteOutputs(
        text + next, [&] { return json; }, report_, STDOUT_FILENO));
    return kExitClean;
  }

  ConnectFlags connect_;
  ReportFlags report_;
};

}  // namespace

std::unique_ptr<Command> MakeStatusCommand() { return std::make_unique<StatusCommand>(); }

}  // namespace mlbpf
