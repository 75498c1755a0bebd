// The text of --resource, such as "db:open=db_connect,close=db_close,weight=arg2".
#pragma once

#include <string>
#include <vector>

#include "absl/strings/string_view.h"
#include "base/status.h"
#include "probes/heap_spec.h"

namespace mlbpf {

absl::StatusOr<HeapSpec> ParseResourceSpec(absl::string_view spec);

// Up to three of `candidates`, those fewest edits away from `name` first.
std::vector<std::string> NearestNames(const std::string& name,
                                      const std::vector<std::string>& candidates);

}  // namespace mlbpf
