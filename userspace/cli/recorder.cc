#include "cli/recorder.h"

#include <unistd.h>

#include "absl/strings/str_cat.h"
#include "cli/source.h"
#include "codec/snapshot_name.h"
#include "report/diff_text.h"
#include "report/json.h"

namespace mlbpf {
namespace {

// The empty tables take most of this.
constexpr int64_t kSmallestKeep = 64 << 10;

absl::Status SetKeep(const std::string& text, RecorderFlags* recorder) {
  ASSIGN_OR_RETURN(recorder->keep, ParseSize(text));
  if (*recorder->keep >= kSmallestKeep) return absl::OkStatus();
  return absl::InvalidArgumentError("it must be at least " + FormatSize(kSmallestKeep));
}

}  // namespace

absl::Status CheckRecorderFlags(const RecorderFlags& flags) {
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

void AddHistoryFlags(Flags& flags, RecorderFlags* recorder) {
  flags.Text("-o,--output", "FILE", "Add the snapshots to this history", &recorder->history_path);
  flags.Option("--keep", "SIZE", "Thin old snapshots to keep the history this small",
               [recorder](const std::string& text) { return SetKeep(text, recorder); });
}

void AddRecorderFlags(Flags& flags, RecorderFlags* recorder) {
  AddHistoryFlags(flags, recorder);
  flags.Option(
      "--label", "NAME", "Name the final snapshot, so that it is never thinned",
      [recorder](const std::string& name) { return CheckSnapshotName(recorder->label = name); });
  flags.Text("--json-lines", "FILE", "Add each snapshot to this file as one line of JSON",
             &recorder->lines_path);
  AddReportFlags(flags, &recorder->report);
}

void NoteLimits(const HistoryWriter::Stored& stored, bool& over_bound) {
  if (stored.blocks_left_out) {
    PrintNote("single blocks were not saved: they would take more than half of --keep");
  }
  if (stored.over_bound && !over_bound) {
    PrintNote("the history is larger than --keep: only named snapshots and the newest are left");
  }
  over_bound = stored.over_bound;
}

absl::Status JsonLines::Open(const RecorderFlags& flags) {
  path_ = flags.lines_path;
  options_ = flags.report.options;
  if (path_.empty()) return absl::OkStatus();
  RETURN_IF_ERROR(CheckIsNotHistory(path_, flags.history_path));
  absl::StatusOr<Fd> file = OpenPrivateFile(path_, O_WRONLY | O_APPEND, flags.report.audience);
  if (!file.ok()) return absl::InvalidArgumentError(file.status().message());
  file_ = *std::move(file);
  return absl::OkStatus();
}

// After a failure the file may end within a line, so nothing more is added.
void JsonLines::Write(const Snapshot& snapshot) {
  if (!file_.valid() || failed_) return;
  std::string line = RenderJson(snapshot, options_);
  std::erase(line, '\n');
  const absl::Status status = WriteAll(file_.get(), line + "\n");
  failed_ = !status.ok();
  if (failed_) PrintError(WithContext(status, path_ + " ends early"));
}

absl::StatusOr<Recorder> Recorder::Open(const RecorderFlags& flags, int text_fd) {
  RETURN_IF_ERROR(CheckRecorderFlags(flags));
  RETURN_IF_ERROR(CheckReportFlags(flags.report, text_fd));
  Recorder recorder(flags, text_fd);
  if (!flags.history_path.empty()) {
    ASSIGN_OR_RETURN(recorder.history_, HistoryWriter::Open(flags.history_path, flags.keep));
    RETURN_IF_ERROR(CheckIsNotHistory(flags.report.json_path, flags.history_path));
    if (!flags.label.empty()) RETURN_IF_ERROR(recorder.history_->CheckName(flags.label));
  }
  RETURN_IF_ERROR(recorder.lines_.Open(flags));
  return recorder;
}

void Recorder::Interval(Snapshot snapshot) {
  Keep(snapshot, /*final=*/false);
  lines_.Write(snapshot);
  const Snapshot nothing;
  const Diff diff = DiffSnapshots(previous_ ? *previous_ : nothing, snapshot);
  Print(RenderInterval(diff, flags_.report.options) + "\n").IgnoreError();
  for (Process& process : snapshot.processes) process.blocks.reset();
  previous_ = std::move(snapshot);
}

absl::StatusOr<int> Recorder::Finish(Snapshot snapshot) {
  snapshot.name = flags_.label;
  if (Keep(snapshot, /*final=*/true)) {
    flags_.report.options.source = absl::StrCat(flags_.history_path, "@", snapshot.number);
  }
  lines_.Write(snapshot);
  ASSIGN_OR_RETURN(const int status, PrintReport(snapshot, flags_.report, text_fd_));
  if (not_kept_ != 0) {
    PrintNote(absl::StrCat(flags_.history_path, " lacks ", FormatCount(not_kept_, "snapshot")));
  }
  return status == kExitClean && (not_kept_ != 0 || lines_.failed()) ? kExitFailure : status;
}

absl::Status Recorder::Print(const std::string& text) const {
  return WriteAll(flags_.report.json_path == "-" ? STDERR_FILENO : text_fd_, text);
}

bool Recorder::Keep(Snapshot& snapshot, bool final) {
  if (!history_) {
    snapshot.number = ++last_number_;
    return false;
  }
  const absl::Status saved = KeepQuietly(snapshot, final);
  if (flags_.history_is_scratch) return false;
  if (!saved.ok()) {
    ++not_kept_;
    PrintError(saved);
    return false;
  }
  PrintNote(absl::StrCat("saved snapshot ", snapshot.number, " in ", flags_.history_path));
  return true;
}

absl::Status Recorder::KeepQuietly(Snapshot& snapshot, bool final) {
  if (!final && !snapshot.name.empty()) {
    if (snapshot.name == flags_.label) {
      return absl::FailedPreconditionError("--label has taken the name " + snapshot.name);
    }
    RETURN_IF_ERROR(history_->CheckName(snapshot.name));
  }
  const absl::StatusOr<HistoryWriter::Stored> stored = history_->Append(snapshot, final);
  // Without a place in the history it has no number.
  snapshot.number = stored.ok() ? stored->number : 0;
  if (stored.ok() && !flags_.history_is_scratch) NoteLimits(*stored, over_bound_);
  absl::Status saved = WithContext(stored.status(), "a snapshot was not saved");
  if (observer_) observer_(snapshot, saved);
  return saved;
}

}  // namespace mlbpf
