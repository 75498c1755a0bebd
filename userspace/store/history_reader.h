// Reads a history, also while a trace writes it. It needs no privilege and no other file.
//
//   ASSIGN_OR_RETURN(HistoryReader history, HistoryReader::Open("billing.mlbpf"));
//   ASSIGN_OR_RETURN(const auto snapshots, history.List());
//   ASSIGN_OR_RETURN(const int64_t number, ResolveWhen("-1h", snapshots));
//   ASSIGN_OR_RETURN(const Snapshot snapshot, history.Load(number, /*with_blocks=*/false));
#pragma once

#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "analysis/summary.h"
#include "store/database.h"
#include "store/records.h"

namespace mlbpf {

// It may add to the names that the frames were stored with, and may see a frame more than once.
using FrameNamer = std::function<void(std::span<const std::shared_ptr<Frame>>)>;

class HistoryReader {
 public:
  static absl::StatusOr<HistoryReader> Open(const std::string& path);
  // From what Extract gave.
  static absl::StatusOr<HistoryReader> OpenExtract(std::string_view extract);

  // By number.
  absl::StatusOr<std::vector<SnapshotSummary>> List();
  absl::StatusOr<Snapshot> Load(int64_t number, bool with_blocks, const FrameNamer& namer = {});
  // The bytes of a history file with only that snapshot. Nothing is decoded to make them.
  absl::StatusOr<std::string> Extract(int64_t number, bool with_blocks);
  // For handing the stacks that it has decoded on to a later reader of the same snapshots.
  void SwapRows(DecodedRows& rows) { std::swap(rows_, rows); }

 private:
  HistoryReader(std::string path, Database database)
      : path_(std::move(path)), database_(std::move(database)) {}

  absl::Status LoadSites(Snapshot& snapshot);
  absl::Status LoadBlocks(Snapshot& snapshot);

  std::string path_;
  Database database_;
  DecodedRows rows_;
};

absl::StatusOr<std::vector<SnapshotSummary>> ListSnapshots(Database& database);

}  // namespace mlbpf
