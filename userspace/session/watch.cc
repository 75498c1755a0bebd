#include "session/watch.h"

#include "session/budgeted_watch.h"
#include "session/exact_watch.h"

namespace mlbpf {

absl::StatusOr<std::unique_ptr<Watch>> Watch::Start(Session& session, Policy policy,
                                                    const std::string& output) {
  // Nobody has asked for this very process to be traced, so it gets all the time it may need.
  constexpr double kOwnCodeDelaySeconds = 30;
  session.instruments().tracer.executables().set_delay_seconds(kOwnCodeDelaySeconds);
  session.CoverWholeMachine();
  const std::string path = output.empty() ? "" : output + ".removed";
  ASSIGN_OR_RETURN(RemovedProcesses removed, RemovedProcesses::Load(path));
  if (!session.instruments().options.capture.for_everyone) {
    return StartBudgetedWatch(session, std::move(policy), std::move(removed));
  }
  if (removed.empty()) return StartExactWatch(session);
  return absl::FailedPreconditionError(
      "--exact would probe processes that were removed with mlbpf ctl. To allow that, delete " +
      path);
}

}  // namespace mlbpf
