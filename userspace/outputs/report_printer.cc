#include "outputs/report_printer.h"

#include <unistd.h>

#include "absl/strings/str_cat.h"
#include "analysis/diff.h"
#include "app/command.h"
#include "base/exit_status.h"
#include "base/fd.h"
#include "base/units.h"
#include "outputs/leak_flags.h"
#include "report/diff_text.h"

namespace mlbpf {
namespace {

// Text makes way for JSON that goes to standard output.
absl::Status PrintText(const std::string& text, const ReportFlags& report, int text_fd) {
  return WriteAll(report.json_path == "-" ? STDERR_FILENO : text_fd, text);
}

}  // namespace

void ReportPrinter::Take(Delivery& delivery) {
  if (delivery.reason == SnapshotReason::kForClients) return;
  if (has_history() && delivery.saved.ok()) {
    PrintNote(
        absl::StrCat("saved snapshot ", delivery.snapshot->number, " in ", flags_.history_path));
  } else if (has_history()) {
    ++not_kept_;
    PrintError(delivery.saved);
  }
  if (delivery.reason == SnapshotReason::kFinal) return;
  const Diff diff = DiffSnapshots(*previous_, *delivery.snapshot);
  PrintText(RenderInterval(diff, OptionsForReader(flags_.report, text_fd_)) + "\n", flags_.report,
            text_fd_)
      .IgnoreError();
  previous_ = delivery.Share();
}

absl::StatusOr<int> ReportPrinter::Finish(const Delivery& last, bool with_suppressions) const {
  const std::string history = has_history() && last.saved.ok() ? flags_.history_path : "";
  ASSIGN_OR_RETURN(const int status, PrintFinalReport(*last.snapshot, flags_.report, history,
                                                      with_suppressions, text_fd_));
  if (not_kept_ == 0) return status;
  PrintNote(absl::StrCat(flags_.history_path, " lacks ", FormatCount(not_kept_, "snapshot")));
  return status == kExitClean ? kExitFailure : status;
}

absl::StatusOr<int> PrintFinalReport(const Snapshot& last, ReportFlags report,
                                     const std::string& history, bool with_suppressions,
                                     int text_fd) {
  if (!history.empty()) report.options.source = absl::StrCat(history, "@", last.number);
  ASSIGN_OR_RETURN(const int status, PrintReport(last, report, text_fd));
  if (with_suppressions) RETURN_IF_ERROR(PrintText(SuggestSuppressions(last), report, text_fd));
  return status;
}

}  // namespace mlbpf
