// An outcome as the JSON report, the service's status and the page all give it.
#pragma once

#include "analysis/outcome.h"
#include "base/json_text.h"
#include "base/printable.h"

namespace mlbpf {

inline ApiJson OutcomeJson(const Outcome& outcome) {
  return {{"findings", outcome.findings},
          {"uncertain", outcome.has_doubts()},
          {"check", NameOf(outcome.check)},
          {"reason", TextOrNull(Printable(outcome.reason))},
          {"unjudged_bytes", outcome.unjudged_bytes}};
}

}  // namespace mlbpf
