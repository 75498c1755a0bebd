#include "agent/capture_sink.h"

#include <fcntl.h>
#include <unistd.h>

#include <filesystem>
#include <string_view>

#include "absl/cleanup/cleanup.h"
#include "agent/memory_plan.h"
#include "app/command.h"
#include "base/fd.h"
#include "base/private_file.h"
#include "codec/capture_file.h"

namespace mlbpf {
namespace {

// A reader, or a power cut, meets either the old file or the new one.
absl::Status ReplaceFile(const std::string& path, std::string_view bytes) {
  const std::string draft = path + ".new";
  unlink(draft.c_str());
  ASSIGN_OR_RETURN(const Fd file, OpenPrivateFile(draft, O_WRONLY | O_EXCL));
  absl::Status status = WriteAll(file.get(), bytes);
  if (status.ok() && (fsync(file.get()) != 0 || rename(draft.c_str(), path.c_str()) != 0)) {
    status = ErrnoError("cannot replace it");
  }
  if (!status.ok()) unlink(draft.c_str());
  return WithContext(status, path);
}

// The capture of the run before, which may have ended with the board's crash, becomes FILE.old.
absl::Status MakeWayFor(const std::string& path) {
  std::error_code error;
  const std::filesystem::file_status file = std::filesystem::symlink_status(path, error);
  if (!exists(file) || (is_regular_file(file) && std::filesystem::is_empty(path, error))) {
    return absl::OkStatus();
  }
  if (!is_regular_file(file) || !IsCaptureFile(path)) {
    return absl::InvalidArgumentError(path + " is not a capture, so it will not be replaced");
  }
  if (rename(path.c_str(), (path + ".old").c_str()) == 0) return absl::OkStatus();
  return ErrnoError("cannot keep the last capture as " + path + ".old");
}

}  // namespace

absl::Status CaptureSink::Open() {
  if (path_.empty()) return absl::OkStatus();
  RETURN_IF_ERROR(MakeWayFor(path_));
  return ReplaceFile(path_, buffer_.Contents());
}

void CaptureSink::Take(Delivery& delivery) {
  const absl::Cleanup release = [] { ReleaseIdleCode(); };
  buffer_.Add(*delivery.snapshot, delivery.reason == SnapshotReason::kFinal);
  if (path_.empty()) return;
  const absl::Status written = ReplaceFile(path_, buffer_.Contents());
  if (std::exchange(written_, written) != written && !written.ok()) PrintError(written);
}

}  // namespace mlbpf
