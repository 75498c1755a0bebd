// The options that say where snapshots go.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "app/command.h"
#include "base/status.h"
#include "outputs/report_flags.h"

namespace mlbpf {

struct OutputFlags {
  ReportFlags report;
  std::string history_path;
  bool history_is_scratch = false;  // It is only for clients, so the user never hears of it.
  std::optional<int64_t> keep;
  std::string label;
  std::string lines_path;

  // Of the final snapshot.
  bool needs_blocks() const { return report.needs_blocks() || !history_path.empty(); }
};

// -o and --keep.
void AddHistoryFlags(Flags& flags, OutputFlags* outputs);
void AddLabelFlag(Flags& flags, OutputFlags* outputs);
// Those, the report's flags and --json-lines.
void AddOutputFlags(Flags& flags, OutputFlags* outputs);

// Refuses flags that do not go together.
absl::Status CheckOutputFlags(const OutputFlags& flags);

}  // namespace mlbpf
