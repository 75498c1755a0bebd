// Writes the file of --json-lines, if there is one.
#pragma once

#include <string>

#include "app/snapshot_sink.h"
#include "base/fd.h"
#include "base/status.h"
#include "outputs/output_flags.h"
#include "report/options.h"

namespace mlbpf {

class JsonLines : public SnapshotSink {
 public:
  // The service has a line for every snapshot. Other commands have none for those of clients.
  explicit JsonLines(bool has_every_snapshot) : has_every_snapshot_(has_every_snapshot) {}

  // Call it once the history exists.
  absl::Status Open(const OutputFlags& flags);
  void Take(Delivery& delivery) override;
  bool failed() const { return failed_; }

 private:
  const bool has_every_snapshot_;
  std::string path_;
  ReportOptions options_;
  Fd file_;
  bool failed_ = false;
};

}  // namespace mlbpf
