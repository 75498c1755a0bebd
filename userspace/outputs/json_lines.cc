#include "outputs/json_lines.h"

#include <fcntl.h>

#include <utility>

#include "app/command.h"
#include "base/private_file.h"
#include "outputs/report_flags.h"
#include "report/json.h"

namespace mlbpf {

absl::Status JsonLines::Open(const OutputFlags& flags) {
  path_ = flags.lines_path;
  options_ = flags.report.options;
  if (path_.empty()) return absl::OkStatus();
  RETURN_IF_ERROR(CheckIsNotHistory(path_, flags.history_path));
  absl::StatusOr<Fd> file = OpenPrivateFile(path_, O_WRONLY | O_APPEND, flags.report.file_access);
  if (!file.ok()) return absl::InvalidArgumentError(file.status().message());
  file_ = *std::move(file);
  return absl::OkStatus();
}

// After a failure the file may end within a line, so nothing more is added.
void JsonLines::Take(Delivery& delivery) {
  if (delivery.reason == SnapshotReason::kForClients && !has_every_snapshot_) return;
  if (!file_.valid() || failed_) return;
  std::string line = RenderJson(*delivery.snapshot, options_);
  std::erase(line, '\n');
  const absl::Status status = WriteAll(file_.get(), line + "\n");
  failed_ = !status.ok();
  if (failed_) PrintError(WithContext(status, path_ + " ends early"));
}

}  // namespace mlbpf
