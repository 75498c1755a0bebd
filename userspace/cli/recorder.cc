#include "cli/recorder.h"

#include <unistd.h>

#include "absl/strings/str_cat.h"
#include "cli/source.h"
#include "report/diff_text.h"
#include "report/json.h"
#include "store/when.h"

namespace mlbpf {
namespace {

// The empty tables take most of this.
constexpr int64_t kSmallestKeep = 64 << 10;

absl::Status CheckFlags(const RecorderFlags& flags) {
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
  if (flags.keep && *flags.keep < kSmallestKeep) {
    return absl::InvalidArgumentError("--keep must be at least " + FormatSize(kSmallestKeep));
  }
  return flags.label.empty() ? absl::OkStatus() : CheckSnapshotName(flags.label);
}

}  // namespace

void AddRecorderFlags(Flags& flags, RecorderFlags* recorder) {
  flags.Text("-o,--output", "FILE", "Add the snapshots to this history", &recorder->history_path);
  flags.Size("--keep", "Thin old snapshots to keep the history this small", &recorder->keep);
  flags.Text("--label", "NAME", "Name the final snapshot, so that it is never thinned",
             &recorder->label);
  flags.Text("--json-lines", "FILE", "Add each snapshot to this file as one line of JSON",
             &recorder->lines_path);
  AddReportFlags(flags, &recorder->report);
}

absl::StatusOr<Recorder> Recorder::Open(const RecorderFlags& flags, int text_fd) {
  RETURN_IF_ERROR(CheckFlags(flags));
  RETURN_IF_ERROR(CheckReportFlags(flags.report, text_fd));
  Recorder recorder(flags, text_fd);
  if (!flags.lines_path.empty()) {
    absl::StatusOr<Fd> lines = OpenFile(flags.lines_path, O_WRONLY | O_CREAT | O_APPEND);
    if (!lines.ok()) return absl::InvalidArgumentError(lines.status().message());
    recorder.lines_ = *std::move(lines);
  }
  if (flags.history_path.empty()) return recorder;
  ASSIGN_OR_RETURN(recorder.history_, HistoryWriter::Open(flags.history_path, flags.keep));
  RETURN_IF_ERROR(CheckIsNotHistory(flags.report.json_path, flags.history_path));
  RETURN_IF_ERROR(CheckIsNotHistory(flags.lines_path, flags.history_path));
  if (!flags.label.empty()) RETURN_IF_ERROR(recorder.history_->CheckName(flags.label));
  return recorder;
}

void Recorder::Interval(Snapshot snapshot) {
  Keep(snapshot, /*final=*/false);
  WriteLine(snapshot);
  const Snapshot nothing;
  const Diff diff = DiffSnapshots(previous_ ? *previous_ : nothing, snapshot);
  Print(RenderDiff(diff, flags_.report.options) + "\n").IgnoreError();
  for (Process& process : snapshot.processes) process.blocks.reset();
  previous_ = std::move(snapshot);
}

absl::StatusOr<int> Recorder::Finish(Snapshot snapshot) {
  snapshot.name = flags_.label;
  if (Keep(snapshot, /*final=*/true)) {
    flags_.report.options.source = absl::StrCat(flags_.history_path, "@", snapshot.number);
  }
  WriteLine(snapshot);
  ASSIGN_OR_RETURN(const int status, PrintReport(snapshot, flags_.report, text_fd_));
  if (not_kept_ != 0) {
    PrintNote(absl::StrCat(flags_.history_path, " lacks ", FormatCount(not_kept_, "snapshot")));
  }
  return status == kExitClean && (not_kept_ != 0 || lines_failed_) ? kExitFailure : status;
}

// After a failure the file may end within a line, so nothing more is added.
void Recorder::WriteLine(const Snapshot& snapshot) {
  if (!lines_.valid() || lines_failed_) return;
  std::string line = RenderJson(snapshot, flags_.report.options);
  std::erase(line, '\n');
  const absl::Status status = WriteAll(lines_.get(), line + "\n");
  lines_failed_ = !status.ok();
  if (lines_failed_) PrintError(WithContext(status, flags_.lines_path + " ends early"));
}

absl::Status Recorder::Print(const std::string& text) const {
  return WriteAll(flags_.report.json_path == "-" ? STDERR_FILENO : text_fd_, text);
}

bool Recorder::Keep(Snapshot& snapshot, bool final) {
  if (!history_) {
    snapshot.number = ++last_number_;
    return false;
  }
  const absl::StatusOr<HistoryWriter::Stored> stored = history_->Append(snapshot, final);
  // Without a place in the history it has no number.
  snapshot.number = stored.ok() ? stored->number : 0;
  if (!stored.ok()) {
    ++not_kept_;
    PrintError(WithContext(stored.status(), "a snapshot was not saved"));
    return false;
  }
  if (stored->blocks_left_out) {
    PrintNote("single blocks were not saved: they would take more than half of --keep");
  }
  if (stored->over_bound && !over_bound_) {
    PrintNote("the history is larger than --keep: only named snapshots and the newest are left");
  }
  over_bound_ = stored->over_bound;
  PrintNote(absl::StrCat("saved snapshot ", snapshot.number, " in ", flags_.history_path));
  return true;
}

}  // namespace mlbpf
