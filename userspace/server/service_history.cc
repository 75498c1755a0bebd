#include "server/service_history.h"

#include <unistd.h>

#include <cstdio>
#include <filesystem>
#include <fstream>

#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "codec/packing.h"
#include "store/history_reader.h"

namespace mlbpf {
namespace {

// Damage to the first bytes makes a history look like any other file. Only its name tells.
bool IsHistoryWithoutHeader(const std::string& path) {
  std::string magic(6, '\0');
  std::ifstream file(path);
  file.read(magic.data(), std::ssize(magic));
  return path.ends_with(".mlbpf") && file.gcount() > 0 && magic != "SQLite";
}

// Reading all of it would hold up the boot.
absl::Status CheckNewestSnapshot(const std::string& path) {
  ASSIGN_OR_RETURN(HistoryReader reader, HistoryReader::Open(path));
  ASSIGN_OR_RETURN(const std::vector<SnapshotSummary> all, reader.List());
  if (all.empty()) return absl::OkStatus();
  return reader.Load(all.back().number, /*with_blocks=*/false).status();
}

}  // namespace

absl::StatusOr<ServiceHistory> ServiceHistory::Open(Options options) {
  ServiceHistory history(std::move(options));
  RETURN_IF_ERROR(history.EnsureOpen());
  return history;
}

absl::Status ServiceHistory::EnsureOpen() {
  // Someone who deletes or rotates the file expects the service to go on at its path.
  if (writer_ != nullptr && writer_->HasMoved()) writer_.reset();
  if (writer_ != nullptr) return absl::OkStatus();
  const absl::Status opened = OpenWriter();
  if (!absl::IsDataLoss(opened)) return opened;
  RETURN_IF_ERROR(SetAside(opened));
  return OpenWriter();
}

absl::Status ServiceHistory::OpenWriter() {
  const std::string& path = options_.path;
  RETURN_IF_ERROR(MakeDirectoryOf(path));
  // Private from the start: whoever opened it early could go on reading it.
  OpenFile(path, O_WRONLY | O_CREAT | O_EXCL, 0600).IgnoreError();
  absl::StatusOr<HistoryWriter> writer = HistoryWriter::Open(path, options_.keep);
  if (absl::IsFailedPrecondition(writer.status()) && std::filesystem::is_regular_file(path) &&
      IsHistoryWithoutHeader(path)) {
    return Damaged("its header is gone");
  }
  RETURN_IF_ERROR(writer.status());
  RETURN_IF_ERROR(CheckNewestSnapshot(path));
  RETURN_IF_ERROR(ShareWith(options_.readers, path, 0640));
  writer_ = std::make_unique<HistoryWriter>(*std::move(writer));
  return absl::OkStatus();
}

absl::Status ServiceHistory::SetAside(const absl::Status& damage) {
  writer_.reset();
  const std::string& path = options_.path;
  const std::string stem =
      path + absl::FormatTime(".damaged-%Y%m%d-%H%M%S", absl::Now(), absl::UTCTimeZone());
  std::string aside = stem;
  for (int count = 2; access(aside.c_str(), F_OK) == 0; ++count)
    aside = absl::StrCat(stem, "-", count);
  if (std::rename(path.c_str(), aside.c_str()) != 0) {
    return ErrnoError(absl::StrCat(damage.message(), ", and it cannot be set aside"));
  }
  // It belongs to the old file, and would ruin the new one.
  std::rename((path + "-journal").c_str(), (aside + "-journal").c_str());
  options_.on_set_aside(
      absl::StrCat(damage.message(), ". It is kept as ", aside, ", and a new one begins."));
  return absl::OkStatus();
}

absl::Status ServiceHistory::CheckName(const std::string& name) {
  RETURN_IF_ERROR(EnsureOpen());
  return writer_->CheckName(name);
}

absl::StatusOr<HistoryWriter::Stored> ServiceHistory::Append(const Snapshot& snapshot, bool final) {
  RETURN_IF_ERROR(EnsureOpen());
  absl::StatusOr<HistoryWriter::Stored> stored = writer_->Append(snapshot, final);
  if (!absl::IsDataLoss(stored.status())) return stored;
  RETURN_IF_ERROR(SetAside(stored.status()));
  RETURN_IF_ERROR(EnsureOpen());
  return writer_->Append(snapshot, final);
}

void ServiceHistory::SetKeep(int64_t keep) {
  options_.keep = keep;
  if (writer_ != nullptr) writer_->SetKeep(keep);
}

}  // namespace mlbpf
