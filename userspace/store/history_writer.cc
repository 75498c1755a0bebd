#include "store/history_writer.h"

#include "analysis/summary.h"
#include "codec/packing.h"
#include "codec/snapshot_name.h"
#include "store/history_reader.h"
#include "store/thinning.h"

namespace mlbpf {
namespace {

constexpr size_t kBlocksPerRow = 1 << 16;

}  // namespace

absl::StatusOr<HistoryWriter> HistoryWriter::Open(const std::string& path,
                                                  std::optional<int64_t> keep,
                                                  const FileAccess& file_access) {
  absl::StatusOr<std::unique_ptr<WritableHistory>> file = WritableHistory::Open(path, file_access);
  RETURN_IF_ERROR(WithContext(file.status(), path));
  return HistoryWriter(path, keep, *std::move(file));
}

absl::Status HistoryWriter::CheckName(const std::string& name) {
  RETURN_IF_ERROR(CheckSnapshotName(name));
  ASSIGN_OR_RETURN(const int64_t number,
                   database().Integer("SELECT number FROM snapshots WHERE name = ?", {name}));
  if (number == 0) return absl::OkStatus();
  return absl::InvalidArgumentError(path_ + " already has a snapshot named '" + name + "'");
}

absl::StatusOr<HistoryWriter::Stored> HistoryWriter::Append(const Snapshot& snapshot, bool final) {
  if (!snapshot.name.empty()) RETURN_IF_ERROR(CheckName(snapshot.name));
  Stored stored;
  EncodedSnapshot encoded;
  const auto write = [&]() -> absl::Status {
    ASSIGN_OR_RETURN(stored.number, InsertSummary(snapshot, final));
    ASSIGN_OR_RETURN(encoded, EncodeSnapshot(RowStorer(database()), snapshot, rows_));
    RETURN_IF_ERROR(database().Run("INSERT INTO contents VALUES(?, ?, ?)",
                                   {stored.number, Blob{Compress(PackNumbers(encoded.stack_ids))},
                                    Blob{Compress(encoded.body)}}));
    if (final || !snapshot.name.empty()) RETURN_IF_ERROR(InsertBlocks(snapshot, stored));
    return keep_ ? Thin(stored) : absl::OkStatus();
  };
  if (file_->WasOverwritten()) rows_ = {};
  RETURN_IF_ERROR(WithContext(file_->Write(write, /*more_follow=*/!final), path_));
  rows_ = std::move(encoded.rows);
  return stored;
}

absl::StatusOr<int64_t> HistoryWriter::InsertSummary(const Snapshot& snapshot, bool final) {
  using Value = Database::Value;
  const SnapshotSummary summary = Summarize(snapshot);
  return database().Integer(
      "INSERT INTO snapshots(number, name, time_ns, final, processes, live_blocks, live_bytes, "
      "lost_bytes, rss_bytes, errors, dropped_events, untraced, growing, missed) "
      "VALUES(?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?) RETURNING number",
      {keeps_numbers_ ? Value(snapshot.number) : Value(),
       summary.name.empty() ? Value() : Value(summary.name), absl::ToUnixNanos(summary.time),
       int64_t{final}, summary.processes, summary.live.blocks, summary.live.bytes,
       summary.lost_bytes ? Value(*summary.lost_bytes) : Value(), summary.rss_bytes, summary.errors,
       summary.dropped_events, summary.untraced, summary.growing, summary.missed});
}

absl::Status HistoryWriter::InsertBlocks(const Snapshot& snapshot, Stored& stored) {
  // One large heap must not push all the earlier snapshots out.
  int64_t room = keep_ && snapshot.name.empty() ? *keep_ / 2 : INT64_MAX;
  for (int64_t index = 0; index < std::ssize(snapshot.processes); ++index) {
    const auto& blocks = snapshot.processes[index].blocks;
    if (!blocks) continue;
    std::span<const Block> rest = *blocks;
    // An empty list gets a row too: it differs from one that was not kept.
    for (int64_t part = 0; part == 0 || !rest.empty(); ++part) {
      const size_t count = std::min(rest.size(), kBlocksPerRow);
      const std::string body = Compress(PackBlocks(rest.first(count)));
      rest = rest.subspan(count);
      room -= std::ssize(body);
      if (room < 0) {
        stored.blocks_left_out = true;
        return database().Run("DELETE FROM blocks WHERE snapshot = ?", {stored.number});
      }
      RETURN_IF_ERROR(database().Run("INSERT INTO blocks VALUES(?, ?, ?, ?)",
                                     {stored.number, index, part, Blob{body}}));
    }
  }
  return absl::OkStatus();
}

// The size of the file after the commit, which gives free pages back.
absl::StatusOr<int64_t> HistoryWriter::UsedBytes() {
  ASSIGN_OR_RETURN(const int64_t pages, database().Integer("PRAGMA page_count"));
  ASSIGN_OR_RETURN(const int64_t free_pages, database().Integer("PRAGMA freelist_count"));
  ASSIGN_OR_RETURN(const int64_t page_size, database().Integer("PRAGMA page_size"));
  return (pages - free_pages) * page_size;
}

absl::Status HistoryWriter::Thin(Stored& stored) {
  ASSIGN_OR_RETURN(int64_t used, UsedBytes());
  if (used <= *keep_) return absl::OkStatus();
  // Finding unused stacks reads them all, so make room for more than one snapshot.
  const int64_t goal = *keep_ - *keep_ / 20;
  ASSIGN_OR_RETURN(const std::vector<SnapshotSummary> snapshots, ListSnapshots(database()));
  const std::vector<int64_t> order = ThinningOrder(snapshots);
  // Stacks may be most of the file, so what they give back is counted now and then on the way.
  const size_t batch = order.size() / 16 + 1;
  for (size_t i = 0; i < order.size() && used > goal; ++i) {
    for (const char* sql :
         {"DELETE FROM snapshots WHERE number = ?", "DELETE FROM contents WHERE snapshot = ?",
          "DELETE FROM blocks WHERE snapshot = ?"}) {
      RETURN_IF_ERROR(database().Run(sql, {order[i]}));
    }
    ASSIGN_OR_RETURN(used, UsedBytes());
    if (used <= goal || (i + 1) % batch == 0 || i + 1 == order.size()) {
      RETURN_IF_ERROR(DeleteUnusedStacks());
      ASSIGN_OR_RETURN(used, UsedBytes());
    }
  }
  stored.over_bound = used > *keep_;
  return absl::OkStatus();
}

absl::Status HistoryWriter::DeleteUnusedStacks() {
  absl::flat_hash_set<int64_t> used;
  RETURN_IF_ERROR(database().Run("SELECT stacks FROM contents", {}, [&](Row row) -> absl::Status {
    ASSIGN_OR_RETURN(const std::string packed, Decompress(row.Bytes(0)));
    ASSIGN_OR_RETURN(const std::vector<uint64_t> ids, UnpackNumbers(packed));
    used.insert(ids.begin(), ids.end());
    return absl::OkStatus();
  }));
  return KeepOnlyStacks(database(), used);
}

}  // namespace mlbpf
