// Adds the snapshots of `run` and `attach` to the history of -o, if there is one.
#pragma once

#include <optional>
#include <string>

#include "app/snapshot_sink.h"
#include "base/status.h"
#include "outputs/output_flags.h"
#include "store/history_writer.h"

namespace mlbpf {

// Records in `delivery` how its saving went. A snapshot that is not in the history has no number.
void NoteSaved(const absl::StatusOr<HistoryWriter::Stored>& stored, Delivery& delivery);

// Says what --keep cost a snapshot. `over_bound` is the caller's memory of the one before.
void NoteLimits(const HistoryWriter::Stored& stored, bool& over_bound);

class HistorySink : public SnapshotSink {
 public:
  absl::Status Open(const OutputFlags& flags);
  absl::Status CheckName(const std::string& name) override;
  void Take(Delivery& delivery) override;

 private:
  std::string label_;
  bool is_scratch_ = false;
  std::optional<HistoryWriter> history_;
  bool over_bound_ = false;
};

}  // namespace mlbpf
