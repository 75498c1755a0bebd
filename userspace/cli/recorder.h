// What a capture does with its snapshots: keeps them in the history of -o, prints each change, and
// ends with the report. A history that cannot be written is reported, and the capture goes on.
#pragma once

#include <functional>
#include <optional>
#include <string>

#include "base/fd.h"
#include "cli/report_flags.h"
#include "store/history_writer.h"

namespace mlbpf {

struct RecorderFlags {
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
void AddHistoryFlags(Flags& flags, RecorderFlags* recorder);
// Those, the report's flags, --label and --json-lines.
void AddRecorderFlags(Flags& flags, RecorderFlags* recorder);

// Refuses flags that do not go together.
absl::Status CheckRecorderFlags(const RecorderFlags& flags);

// Says what --keep cost a snapshot. `over_bound` is the caller's memory of the one before.
void NoteLimits(const HistoryWriter::Stored& stored, bool& over_bound);

// The file of --json-lines, if there is one.
class JsonLines {
 public:
  // Call it once the history exists.
  absl::Status Open(const RecorderFlags& flags);
  void Write(const Snapshot& snapshot);
  bool failed() const { return failed_; }

 private:
  std::string path_;
  ReportOptions options_;
  Fd file_;
  bool failed_ = false;
};

class Recorder {
 public:
  // Refuses outputs that cannot be written.
  static absl::StatusOr<Recorder> Open(const RecorderFlags& flags, int text_fd);

  // Told of each snapshot that the history was to hold, and whether it does.
  using Observer = std::function<void(Snapshot&, const absl::Status& saved)>;
  void OnKept(Observer observer) { observer_ = std::move(observer); }

  void Interval(Snapshot snapshot);
  // Numbers it and adds it to the history, which there must be, and prints nothing.
  absl::Status KeepQuietly(Snapshot& snapshot, bool final = false);
  // The exit status. It is 125 if the report is clean but a snapshot could not be kept.
  absl::StatusOr<int> Finish(Snapshot snapshot);
  // Where the text goes, or to standard error if JSON takes its place.
  absl::Status Print(const std::string& text) const;

 private:
  Recorder(RecorderFlags flags, int text_fd) : flags_(std::move(flags)), text_fd_(text_fd) {}

  // Numbers the snapshot, and says whether the user's history now holds it.
  bool Keep(Snapshot& snapshot, bool final);

  RecorderFlags flags_;
  int text_fd_;
  std::optional<HistoryWriter> history_;
  JsonLines lines_;
  Observer observer_;
  std::optional<Snapshot> previous_;
  int64_t last_number_ = 0;
  int64_t not_kept_ = 0;
  bool over_bound_ = false;
};

}  // namespace mlbpf
