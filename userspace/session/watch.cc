#include "session/watch.h"

#include "session/budgeted_watch.h"
#include "session/exact_watch.h"

namespace mlbpf {

absl::StatusOr<std::unique_ptr<Watch>> Watch::Start(Session& session, Policy policy) {
  if (session.instruments().options.capture.for_everyone) return StartExactWatch(session);
  return StartBudgetedWatch(session, std::move(policy));
}

}  // namespace mlbpf
