#include "session/watch.h"

#include "session/budgeted_watch.h"
#include "session/exact_watch.h"

namespace mlbpf {

absl::StatusOr<std::unique_ptr<Watch>> Watch::Start(Session& session, Policy policy,
                                                    const std::string& output) {
  // Nobody has asked for this very process to be traced, so it gets all the time it may need.
  constexpr double kOwnCodeDelaySeconds = 30;
  session.instruments().tracer.executables().set_delay_seconds(kOwnCodeDelaySeconds);
  if (session.instruments().options.capture.for_everyone) return StartExactWatch(session);
  ASSIGN_OR_RETURN(RemovedProcesses removed,
                   RemovedProcesses::Load(output.empty() ? "" : output + ".removed"));
  return StartBudgetedWatch(session, std::move(policy), std::move(removed));
}

}  // namespace mlbpf
