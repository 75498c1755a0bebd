#include "outputs/history_sink.h"

#include "app/command.h"
#include "outputs/report_flags.h"

namespace mlbpf {

void NoteSaved(const absl::StatusOr<HistoryWriter::Stored>& stored, Delivery& delivery) {
  delivery.snapshot->number = stored.ok() ? stored->number : 0;
  delivery.saved = WithContext(stored.status(), "a snapshot was not saved");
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

absl::Status HistorySink::Open(const OutputFlags& flags) {
  if (flags.history_path.empty()) return absl::OkStatus();
  label_ = flags.label;
  is_scratch_ = flags.history_is_scratch;
  ASSIGN_OR_RETURN(history_, HistoryWriter::Open(flags.history_path, flags.keep));
  RETURN_IF_ERROR(CheckIsNotHistory(flags.report.json_path, flags.history_path));
  return label_.empty() ? absl::OkStatus() : history_->CheckName(label_);
}

absl::Status HistorySink::CheckName(const std::string& name) {
  if (name == label_) return absl::FailedPreconditionError("--label has taken the name " + name);
  return history_ ? history_->CheckName(name) : absl::OkStatus();
}

void HistorySink::Take(Delivery& delivery) {
  if (!history_) return;
  const absl::StatusOr<HistoryWriter::Stored> stored =
      history_->Append(*delivery.snapshot, delivery.reason == SnapshotReason::kFinal);
  NoteSaved(stored, delivery);
  if (stored.ok() && !is_scratch_) NoteLimits(*stored, over_bound_);
}

}  // namespace mlbpf
