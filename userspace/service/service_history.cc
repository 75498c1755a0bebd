#include "service/service_history.h"

#include <unistd.h>

#include <cstdio>
#include <filesystem>
#include <fstream>

#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "codec/packing.h"
#include "store/history_file.h"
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
  // A full disk is no reason not to monitor. Each save tries again, and reports it.
  if (absl::Status opened = history.EnsureOpen(); !absl::IsResourceExhausted(opened)) {
    RETURN_IF_ERROR(opened);
  }
  return history;
}

absl::Status ServiceHistory::EnsureOpen() {
  // Someone who deletes or rotates the file expects the service to go on at its path.
  if (writer_ != nullptr && writer_->WasChanged()) writer_.reset();
  if (writer_ != nullptr) return absl::OkStatus();
  const absl::Status opened = OpenWriter();
  if (!absl::IsDataLoss(opened)) return opened;
  RETURN_IF_ERROR(SetAside(opened));
  return OpenWriter();
}

absl::Status ServiceHistory::OpenWriter() {
  const std::string& path = options_.path;
  RETURN_IF_ERROR(MakeDirectoryOf(path));
  absl::StatusOr<HistoryWriter> writer =
      HistoryWriter::Open(path, options_.keep, {.is_service = true});
  if (absl::IsFailedPrecondition(writer.status()) && std::filesystem::is_regular_file(path) &&
      IsHistoryWithoutHeader(path)) {
    return Damaged("its header is gone");
  }
  RETURN_IF_ERROR(writer.status());
  RETURN_IF_ERROR(CheckNewestSnapshot(path));
  RETURN_IF_ERROR(SetReaders(options_.readers));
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
  // These belong to the old file, and would ruin the new one.
  for (const char* suffix : {"-journal", "-wal"}) {
    std::error_code missing;
    if (!std::filesystem::is_empty(path + suffix, missing)) {
      std::rename((path + suffix).c_str(), (aside + suffix).c_str());
    }
  }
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

void ServiceHistory::Take(Delivery& delivery) {
  const absl::StatusOr<HistoryWriter::Stored> stored =
      Append(*delivery.snapshot, delivery.reason == SnapshotReason::kFinal);
  NoteSaved(stored, delivery);
  if (stored.ok()) NoteLimits(*stored, over_bound_);
}

absl::Status ServiceHistory::SetReaders(Readers readers) {
  options_.readers = readers;
  if (FollowsForeignLink(options_.path)) return absl::OkStatus();
  std::error_code missing;
  const std::string file = std::filesystem::canonical(options_.path, missing);
  if (missing) return absl::OkStatus();
  // The log first, so that a reader who can open the history finds all of it.
  for (const char* suffix : kLogSuffixes) RETURN_IF_ERROR(ShareWithGroup(file + suffix, readers));
  return ShareWith(readers, file, 0640);
}

void ServiceHistory::SetKeep(int64_t keep) {
  options_.keep = keep;
  if (writer_ != nullptr) writer_->SetKeep(keep);
}

}  // namespace mlbpf
