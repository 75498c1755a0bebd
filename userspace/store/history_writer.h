// Adds snapshots to a history, each in one transaction: once Append returns, the snapshot outlives
// a kill or a power cut, and if it fails, the file is as it was and the next call may succeed.
#pragma once

#include <optional>
#include <string>

#include "model/snapshot.h"
#include "store/records.h"
#include "store/writable_history.h"

namespace mlbpf {

class HistoryWriter {
 public:
  struct Stored {
    int64_t number = 0;
    bool blocks_left_out = false;  // They would have taken more than half of the bound.
    bool over_bound = false;  // Only named snapshots and this one are left, and they are larger.
  };

  // Makes the file, or goes on with the history in it. `keep` bounds its size in bytes.
  static absl::StatusOr<HistoryWriter> Open(const std::string& path, std::optional<int64_t> keep,
                                            const FileAccess& file_access = {});

  // Fails if `name` is malformed or taken.
  absl::Status CheckName(const std::string& name);

  // Another program has deleted, renamed or written to the file.
  bool WasChanged() const { return file_->HasMoved() || file_->WasOverwritten(); }

  // From the next snapshot on.
  void SetKeep(int64_t keep) { keep_ = keep; }
  // Snapshots then come with ascending numbers of their own.
  void KeepNumbers() { keeps_numbers_ = true; }

  // The history picks the number. Single blocks are stored only with a final or named snapshot.
  absl::StatusOr<Stored> Append(const Snapshot& snapshot, bool final);

 private:
  HistoryWriter(std::string path, std::optional<int64_t> keep,
                std::unique_ptr<WritableHistory> file)
      : path_(std::move(path)), keep_(keep), file_(std::move(file)) {}

  Database& database() { return file_->database(); }
  absl::StatusOr<int64_t> InsertSummary(const Snapshot& snapshot, bool final);
  absl::Status InsertBlocks(const Snapshot& snapshot, Stored& stored);
  absl::StatusOr<int64_t> UsedBytes();
  absl::Status Thin(Stored& stored);
  absl::Status DeleteUnusedStacks();

  std::string path_;
  std::optional<int64_t> keep_;
  bool keeps_numbers_ = false;
  std::unique_ptr<WritableHistory> file_;
  RowIds rows_;  // Those of the newest snapshot, which thinning never takes.
};

}  // namespace mlbpf
