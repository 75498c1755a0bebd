#include "cli/capture.h"

#include <unistd.h>

#include <algorithm>
#include <csignal>

#include "cli/leak_flags.h"
#include "report/finding_text.h"

namespace mlbpf {

absl::StatusOr<SessionOptions> SessionOptionsOf(const CaptureFlags& flags) {
  SessionOptions options = flags.session;
  if (options.capture.min_size > options.capture.max_size) {
    return absl::InvalidArgumentError("--min-size is above --max-size, which leaves no block");
  }
  options.scan = !flags.no_scan;
  if (!options.scan && (options.explain || flags.generate_suppressions)) {
    return absl::InvalidArgumentError(
        "--why and --gen-suppressions need the scan that --no-scan turns off");
  }
  // Descriptors are always listed one by one.
  options.keep_blocks = flags.recorder.needs_blocks() || options.keep_freed ||
                        std::ranges::count(options.capture.heaps, kFdHeap, &Heap::name) > 0;
  return options;
}

absl::StatusOr<std::unique_ptr<Capture>> Capture::Start(CaptureFlags flags, int text_fd) {
  RETURN_IF_ERROR(CheckListenOptions(flags.listen));
  ASSIGN_OR_RETURN(OwnProcess self, OwnProcess::Prepare());
  // The other outputs must outlive the reader of these lines.
  if (!flags.recorder.lines_path.empty()) std::signal(SIGPIPE, SIG_IGN);
  std::unique_ptr<CaptureServer> server;
  if (!flags.listen.address.empty()) {
    ASSIGN_OR_RETURN(server, CaptureServer::Open(flags));
  }
  ASSIGN_OR_RETURN(SessionOptions options, SessionOptionsOf(flags));
  options.on_scan_progress = ShowScanProgress(STDERR_FILENO);
  options.on_warning = [](const std::string& message) { PrintNote(message); };
  options.on_finding = [](const Process& process, const Finding& finding) {
    WriteAll(STDERR_FILENO, RenderFinding(process, finding)).IgnoreError();
  };

  ASSIGN_OR_RETURN(Recorder recorder, Recorder::Open(flags.recorder, text_fd));
  std::unique_ptr<Capture> capture(
      new Capture(std::move(flags), std::move(recorder), std::move(self)));
  ASSIGN_OR_RETURN(capture->session_, StartSession(std::move(options), capture->flags_.symbols));
  if (server != nullptr) server->Start(*capture->session_, capture->recorder_);
  capture->server_ = std::move(server);
  return capture;
}

Snapshot Capture::Run(Driver& driver) {
  return RunCapture(self_, *session_, server_ ? server_->Around(driver) : driver, flags_.schedule,
                    [this](Snapshot snapshot) { recorder_.Interval(std::move(snapshot)); });
}

absl::StatusOr<int> Capture::Report(Snapshot snapshot) {
  const std::string rules = flags_.generate_suppressions ? SuggestSuppressions(snapshot) : "";
  ASSIGN_OR_RETURN(const int status, recorder_.Finish(std::move(snapshot)));
  RETURN_IF_ERROR(recorder_.Print(rules));
  const std::string remark = session_->instruments().watched_site.Remark();
  if (!remark.empty()) PrintNote(remark);
  if (const absl::Status trouble = session_->Trouble(); !trouble.ok()) PrintError(trouble);
  return status;
}

}  // namespace mlbpf
