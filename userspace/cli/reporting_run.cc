#include "cli/reporting_run.h"

#include <unistd.h>

#include <csignal>
#include <cstdint>
#include <set>
#include <string>

#include "absl/time/clock.h"
#include "absl/time/time.h"
#include "analysis/stack_keys.h"
#include "app/command.h"
#include "app/snapshot_sink.h"
#include "base/exit_status.h"
#include "base/fd.h"
#include "collector/collector.h"
#include "collector/options.h"
#include "model/enum_names.h"
#include "model/memory_error.h"
#include "outputs/leak_flags.h"
#include "outputs/output_flags.h"
#include "outputs/report_flags.h"
#include "report/memory_error_text.h"
#include "service/routes.h"
#include "service/tcp_server.h"

namespace mlbpf {

absl::StatusOr<std::unique_ptr<ReportingRun>> ReportingRun::Start(TraceFlags flags, int text_fd,
                                                                  const Starter& start) {
  RETURN_IF_ERROR(CheckListenOptions(flags.listen));
  RETURN_IF_ERROR(CheckOutputFlags(flags.outputs));
  const ReportFlags& report = flags.outputs.report;
  for (const std::string& output : {report.sarif_path, report.junit_path})
    RETURN_IF_ERROR(CheckIsNotHistory(output, flags.outputs.history_path));
  ASSIGN_OR_RETURN(OwnProcess self, OwnProcess::Prepare());
  // The other outputs must outlive the reader of these lines.
  if (!flags.outputs.lines_path.empty()) std::signal(SIGPIPE, SIG_IGN);
  std::unique_ptr<ReportingRun> run(new ReportingRun(std::move(flags), std::move(self), text_fd));
  if (!run->flags_.listen.address.empty()) RETURN_IF_ERROR(run->OpenServer());

  ASSIGN_OR_RETURN(CollectorOptions options, CollectorOptionsOf(run->flags_));
  options.on_scan_progress = ShowScanProgress(STDERR_FILENO);
  options.on_warning = [](const std::string& message) { PrintNote(message); };
  // In a suite, many processes make the same mistake. The report counts them all.
  options.on_error = [seen = std::set<std::string>()](const Process& process,
                                                      const MemoryError& finding) mutable {
    if (!seen.insert(NameOf(finding.kind) + ExactKey(finding.stack) +
                     ExactKey(finding.alloc_stack) + ExactKey(finding.free_stack))
             .second)
      return;
    WriteAll(STDERR_FILENO, RenderMemoryError(process, finding)).IgnoreError();
  };
  const OutputFlags& outputs = run->flags_.outputs;
  RETURN_IF_ERROR(CheckReportFlags(outputs.report, text_fd));
  RETURN_IF_ERROR(run->history_.Open(outputs));
  RETURN_IF_ERROR(run->lines_.Open(outputs));

  Runner& runner = run->runner_;
  runner.AddSink(run->history_);
  if (run->status_) runner.AddSink(*run->status_);
  runner.AddSink(run->lines_);
  runner.AddSink(run->printer_);
  RETURN_IF_ERROR(start ? start(runner, std::move(options))
                        : StartCollector(runner, std::move(options), run->flags_.symbols));
  if (run->server_ != nullptr) {
    RETURN_IF_ERROR(run->server_->Start());
    PrintNote("Listening on " + run->server_->url());
  }
  return run;
}

// Clients read a history, so a run without -o gets a private one that is deleted at the end.
absl::Status ReportingRun::OpenServer() {
  constexpr absl::Duration kIntervalForClients = absl::Seconds(2);
  constexpr int64_t kScratchKeep = 256 << 20;
  ASSIGN_OR_RETURN(server_, OpenTcpServer(flags_.listen));
  OutputFlags& outputs = flags_.outputs;
  if (outputs.history_path.empty()) {
    ASSIGN_OR_RETURN(scratch_, MakeScratchDir());
    outputs.history_path = *scratch_ + "/history.mlbpf";
    outputs.history_is_scratch = true;
    outputs.keep = kScratchKeep;
  }
  if (!flags_.schedule.interval) flags_.schedule.interval_for_clients = kIntervalForClients;
  status_.emplace(outputs, flags_.schedule.interval.value_or(kIntervalForClients)).CountProcesses();
  AddApiRoutes(*server_, status_->reader(), runner_);
  return absl::OkStatus();
}

ReportingRun::~ReportingRun() {
  runner_.RefuseCalls();
  if (has_run_ && server_ != nullptr && server_->has_had_client()) absl::SleepFor(absl::Seconds(2));
}

absl::Status ReportingRun::AwaitClient() const {
  PrintNote("The command starts when a client comes. Ctrl-C stops.");
  if (runner_.WaitUntil([this] { return server_->has_had_client(); })) return absl::OkStatus();
  return absl::CancelledError("stopped before a client came, so the command did not run");
}

Snapshot ReportingRun::Run(Driver& driver) {
  has_run_ = true;
  return runner_.Run(driver, flags_.schedule);
}

absl::StatusOr<int> ReportingRun::Report(Snapshot snapshot) {
  snapshot.name = flags_.outputs.label;
  ASSIGN_OR_RETURN(const int status,
                   printer_.Finish(runner_.Deliver(std::move(snapshot), SnapshotReason::kFinal),
                                   flags_.generate_suppressions));
  if (auto* collector = dynamic_cast<Collector*>(&runner_.maker())) {
    const std::string remark = collector->context().watched_site.Remark();
    if (!remark.empty()) PrintNote(remark);
    if (!collector->failure().ok()) PrintError(collector->failure());
  }
  return status == kExitClean && lines_.failed() ? kExitFailure : status;
}

}  // namespace mlbpf
