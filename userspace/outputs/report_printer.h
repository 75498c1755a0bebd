// What `run` and `attach` print: each change, and the report at the end. A history that cannot be
// written is reported, and the tracing goes on.
#pragma once

#include <cstdint>
#include <memory>
#include <string>

#include "app/snapshot_sink.h"
#include "base/status.h"
#include "model/snapshot.h"
#include "outputs/output_flags.h"
#include "outputs/report_flags.h"

namespace mlbpf {

class ReportPrinter : public SnapshotSink {
 public:
  // Reports go to `text_fd`, and everything else to standard error.
  ReportPrinter(const OutputFlags& flags, int text_fd) : flags_(flags), text_fd_(text_fd) {}

  void Take(Delivery& delivery) override;
  // Prints the report on the final snapshot, and gives the exit status. That is 125 if the report
  // is clean but a snapshot could not be kept.
  absl::StatusOr<int> Finish(const Delivery& last, bool with_suppressions) const;

 private:
  bool has_history() const { return !flags_.history_path.empty() && !flags_.history_is_scratch; }

  const OutputFlags& flags_;
  const int text_fd_;
  std::shared_ptr<const Snapshot> previous_ = std::make_shared<Snapshot>();
  int64_t not_kept_ = 0;
};

// Prints the report on the last snapshot of a run, and gives the exit status. `history` is the file
// that holds the snapshot, or empty.
absl::StatusOr<int> PrintFinalReport(const Snapshot& last, ReportFlags report,
                                     const std::string& history, bool with_suppressions,
                                     int text_fd);

}  // namespace mlbpf
