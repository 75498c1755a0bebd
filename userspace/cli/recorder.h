// What a capture does with its snapshots: keeps them in the history of -o, prints each change, and
// ends with the report. A history that cannot be written is reported, and the capture goes on.
#pragma once

#include <optional>
#include <string>

#include "base/fd.h"
#include "cli/report_flags.h"
#include "store/history_writer.h"

namespace mlbpf {

struct RecorderFlags {
  ReportFlags report;
  std::string history_path;
  std::optional<int64_t> keep;
  std::string label;
  std::string lines_path;

  // Of the final snapshot.
  bool needs_blocks() const { return report.needs_blocks() || !history_path.empty(); }
};

// The report's flags, -o, --keep, --label and --json-lines.
void AddRecorderFlags(Flags& flags, RecorderFlags* recorder);

class Recorder {
 public:
  // Refuses outputs that cannot be written.
  static absl::StatusOr<Recorder> Open(const RecorderFlags& flags, int text_fd);

  void Interval(Snapshot snapshot);
  // The exit status. It is 125 if the report is clean but a snapshot could not be kept.
  absl::StatusOr<int> Finish(Snapshot snapshot);
  // Where the text goes, or to standard error if JSON takes its place.
  absl::Status Print(const std::string& text) const;

 private:
  Recorder(RecorderFlags flags, int text_fd) : flags_(std::move(flags)), text_fd_(text_fd) {}

  // Numbers the snapshot, and says whether the history now holds it.
  bool Keep(Snapshot& snapshot, bool final);
  void WriteLine(const Snapshot& snapshot);

  RecorderFlags flags_;
  int text_fd_;
  std::optional<HistoryWriter> history_;
  Fd lines_;
  bool lines_failed_ = false;
  std::optional<Snapshot> previous_;
  int64_t last_number_ = 0;
  int64_t not_kept_ = 0;
  bool over_bound_ = false;
};

}  // namespace mlbpf
