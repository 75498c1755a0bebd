#include "cli/capture.h"

#include <unistd.h>

#include <algorithm>

#include "cli/leak_flags.h"
#include "report/text.h"
#include "session/resource_check.h"

namespace mlbpf {

absl::StatusOr<std::unique_ptr<Capture>> Capture::Start(CaptureFlags flags, int text_fd) {
  RETURN_IF_ERROR(CheckReportFlags(flags.report, text_fd));
  SessionOptions options = flags.session;
  if (options.capture.min_size > options.capture.max_size) {
    return absl::InvalidArgumentError("--min-size is above --max-size, which leaves no block");
  }
  options.scan = !flags.no_scan;
  if (!options.scan && (options.explain || flags.generate_suppressions)) {
    return absl::InvalidArgumentError(
        "--why and --gen-suppressions need the scan that --no-scan turns off");
  }
  options.on_scan_progress = ShowScanProgress(STDERR_FILENO);
  options.keep_blocks = flags.report.needs_blocks() || options.keep_freed;
  options.on_finding = [](const Process& process, const Finding& finding) {
    WriteAll(STDERR_FILENO, RenderFinding(process, finding)).IgnoreError();
  };

  ASSIGN_OR_RETURN(OwnProcess self, OwnProcess::Prepare());
  std::unique_ptr<Capture> capture(new Capture(std::move(flags), text_fd, std::move(self)));
  ASSIGN_OR_RETURN(capture->session_, Session::Create(std::move(options)));
  return capture;
}

Snapshot Capture::Run(Driver& driver) {
  return RunCapture(self_, *session_, driver, flags_.schedule,
                    [this](Snapshot snapshot) { OnSnapshot(std::move(snapshot)); });
}

void Capture::OnSnapshot(Snapshot snapshot) {
  const int fd = flags_.report.json_path == "-" ? STDERR_FILENO : text_fd_;
  WriteAll(fd, RenderText(snapshot, flags_.report.options)).IgnoreError();
}

absl::StatusOr<int> Capture::Report(const Snapshot& snapshot) {
  const std::string rules = flags_.generate_suppressions ? SuggestSuppressions(snapshot) : "";
  ASSIGN_OR_RETURN(const int status, PrintReport(snapshot, flags_.report, text_fd_));
  RETURN_IF_ERROR(WriteAll(flags_.report.json_path == "-" ? STDERR_FILENO : text_fd_, rules));
  if (!snapshot.processes.empty()) {
    RETURN_IF_ERROR(CheckResourcesWereFound(session_->instruments().tracer));
  }
  if (const absl::Status trouble = session_->Trouble(); !trouble.ok()) {
    PrintError(trouble);
    return status == kExitClean ? kExitFailure : status;
  }
  const bool dropped = std::ranges::any_of(
      snapshot.processes, [](const Process& process) { return process.dropped_events > 0; });
  return dropped && status == kExitClean ? kExitFailure : status;
}

}  // namespace mlbpf
