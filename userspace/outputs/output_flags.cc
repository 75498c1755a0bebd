#include "outputs/output_flags.h"

#include <unistd.h>

#include "base/units.h"
#include "codec/snapshot_name.h"

namespace mlbpf {
namespace {

// The empty tables take most of this.
constexpr int64_t kSmallestKeep = 64 << 10;

absl::Status SetKeep(const std::string& text, OutputFlags* outputs) {
  ASSIGN_OR_RETURN(outputs->keep, ParseSize(text));
  if (*outputs->keep >= kSmallestKeep) return absl::OkStatus();
  return absl::InvalidArgumentError("it must be at least " + FormatSize(kSmallestKeep));
}

}  // namespace

absl::Status CheckOutputFlags(const OutputFlags& flags) {
  if (flags.history_path.empty() && (flags.keep || !flags.label.empty())) {
    return absl::InvalidArgumentError("--keep and --label need a history: add -o FILE");
  }
  if (flags.history_path == "-") {
    return WithHint(absl::InvalidArgumentError("a history cannot go to standard output"),
                    "Name a file, as in: -o history.mlbpf");
  }
  if (flags.lines_path == "-") {
    return WithHint(absl::InvalidArgumentError("--json-lines cannot go to standard output"),
                    "Name a file, a FIFO or a descriptor, as in: --json-lines /dev/fd/3");
  }
  return absl::OkStatus();
}

void AddHistoryFlags(Flags& flags, OutputFlags* outputs) {
  flags.Text("-o,--output", "FILE", "Add the snapshots to this history", &outputs->history_path);
  flags.Option("--keep", "SIZE", "Thin old snapshots to keep the history this small",
               [outputs](const std::string& text) { return SetKeep(text, outputs); });
}

void AddLabelFlag(Flags& flags, OutputFlags* outputs) {
  flags.Option(
      "--label", "NAME", "Name the final snapshot, so that it is never thinned",
      [outputs](const std::string& name) { return CheckSnapshotName(outputs->label = name); });
}

void AddOutputFlags(Flags& flags, OutputFlags* outputs) {
  AddHistoryFlags(flags, outputs);
  AddLabelFlag(flags, outputs);
  flags.Text("--json-lines", "FILE", "Add each snapshot to this file as one line of JSON",
             &outputs->lines_path);
  AddReportFlags(flags, &outputs->report);
}

}  // namespace mlbpf
