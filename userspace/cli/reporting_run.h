// A runner with the sinks of `run` and `attach`, and with the service's routes under --listen.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <utility>

#include "app/runner.h"
#include "base/scratch_dir.h"
#include "base/status.h"
#include "collector/driver.h"
#include "collector/own_process.h"
#include "http/server.h"
#include "model/snapshot.h"
#include "outputs/history_sink.h"
#include "outputs/json_lines.h"
#include "outputs/report_printer.h"
#include "outputs/trace_flags.h"
#include "service/status_publisher.h"

namespace mlbpf {

class ReportingRun {
 public:
  // It gives the runner what makes its snapshots.
  using Starter = std::function<absl::Status(Runner&, CollectorOptions)>;

  // Reports go to `text_fd`, and everything else to standard error. Without `start`, the runner
  // gets a collector.
  static absl::StatusOr<std::unique_ptr<ReportingRun>> Start(TraceFlags flags, int text_fd,
                                                             const Starter& start = nullptr);
  // Gives clients a moment to fetch the final snapshot.
  ~ReportingRun();

  Runner& runner() { return runner_; }
  // It needs --listen, and fails if the user stops mlbpf first.
  absl::Status AwaitClient() const;
  // The result is the final snapshot.
  Snapshot Run(Driver& driver);
  // Saves and prints it, and gives the exit status.
  absl::StatusOr<int> Report(Snapshot snapshot);

 private:
  ReportingRun(TraceFlags flags, OwnProcess self, int text_fd)
      : flags_(std::move(flags)), printer_(flags_.outputs, text_fd), runner_(std::move(self)) {}

  absl::Status OpenServer();

  TraceFlags flags_;
  ScratchDir scratch_;  // It holds the history that only clients read, or is null.
  HistorySink history_;
  std::optional<StatusPublisher> status_;
  JsonLines lines_{/*has_every_snapshot=*/false};
  ReportPrinter printer_;
  Runner runner_;
  std::unique_ptr<HttpServer> server_;  // It is null without --listen.
  bool has_run_ = false;
};

}  // namespace mlbpf
