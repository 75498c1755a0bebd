#include "store/history_reader.h"

#include "absl/strings/str_cat.h"
#include "codec/packing.h"
#include "store/history_file.h"

namespace mlbpf {
namespace {

absl::Status CopySnapshot(Database& from, int64_t number, bool with_blocks, Database& to) {
  RETURN_IF_ERROR(from.CopyRows("snapshots", "number", number, to));
  RETURN_IF_ERROR(from.CopyRows("contents", "snapshot", number, to));
  if (with_blocks) RETURN_IF_ERROR(from.CopyRows("blocks", "snapshot", number, to));
  std::optional<std::string> packed;
  RETURN_IF_ERROR(to.Run("SELECT stacks FROM contents", {}, [&](Row row) -> absl::Status {
    ASSIGN_OR_RETURN(packed, Decompress(row.Bytes(0)));
    return absl::OkStatus();
  }));
  if (!packed) return absl::NotFoundError("the snapshot is not in the history");
  ASSIGN_OR_RETURN(const std::vector<uint64_t> stacks, UnpackNumbers(*packed));
  return CopyStacks(from, {stacks.begin(), stacks.end()}, to);
}

}  // namespace

absl::StatusOr<HistoryReader> HistoryReader::Open(const std::string& path) {
  absl::StatusOr<Database> database = OpenHistoryToRead(path);
  RETURN_IF_ERROR(WithContext(database.status(), path));
  return HistoryReader(path, *std::move(database));
}

absl::StatusOr<HistoryReader> HistoryReader::OpenExtract(std::string_view extract) {
  ASSIGN_OR_RETURN(Database database, OpenHistoryImage(extract));
  return HistoryReader("", std::move(database));
}

absl::StatusOr<std::string> HistoryReader::Extract(int64_t number, bool with_blocks) {
  ASSIGN_OR_RETURN(Database extract, MakeHistoryInMemory());
  const absl::Status status = database_.Transaction([&] {
    return extract.Transaction(
        [&] { return CopySnapshot(database_, number, with_blocks, extract); });
  });
  RETURN_IF_ERROR(WithContext(status, absl::StrCat(path_, "@", number)));
  return extract.Image();
}

absl::StatusOr<std::vector<SnapshotSummary>> HistoryReader::List() {
  auto list = ListSnapshots(database_);
  RETURN_IF_ERROR(WithContext(list.status(), path_));
  return list;
}

absl::StatusOr<Snapshot> HistoryReader::Load(int64_t number, bool with_blocks,
                                             const FrameNamer& namer) {
  Snapshot snapshot{.number = number};
  const absl::Status status = database_.Transaction([&] {
    RETURN_IF_ERROR(LoadSites(snapshot));
    if (with_blocks) RETURN_IF_ERROR(LoadBlocks(snapshot));
    return CheckConsistency(snapshot);
  });
  RETURN_IF_ERROR(WithContext(status, absl::StrCat(path_, "@", number)));
  if (!namer) return snapshot;
  std::vector<std::shared_ptr<Frame>> frames;
  for (const auto& [key, row] : rows_) {
    if (key.first == kFramesTable) frames.push_back(std::static_pointer_cast<Frame>(row));
  }
  namer(frames);
  return snapshot;
}

absl::Status HistoryReader::LoadSites(Snapshot& snapshot) {
  bool found = false;
  RETURN_IF_ERROR(database_.Run(
      "SELECT name, time_ns, body FROM snapshots LEFT JOIN contents ON snapshot = number "
      "WHERE number = ?",
      {snapshot.number}, [&](Row row) -> absl::Status {
        found = true;
        snapshot.name = row.Bytes(0);
        snapshot.time = absl::FromUnixNanos(row.Integer(1));
        ASSIGN_OR_RETURN(const std::string body, Decompress(row.Bytes(2)));
        return DecodeSnapshot(RowFetcher(database_), body, rows_, snapshot);
      }));
  return found ? absl::OkStatus() : absl::NotFoundError("the snapshot is not in the history");
}

absl::Status HistoryReader::LoadBlocks(Snapshot& snapshot) {
  return database_.Run("SELECT process, body FROM blocks WHERE snapshot = ? ORDER BY process, part",
                       {snapshot.number}, [&](Row row) -> absl::Status {
                         const auto index = static_cast<uint64_t>(row.Integer(0));
                         if (index >= snapshot.processes.size())
                           return Damaged("some blocks have no process");
                         auto& blocks = snapshot.processes[index].blocks;
                         ASSIGN_OR_RETURN(const std::string body, Decompress(row.Bytes(1)));
                         return UnpackBlocks(body, blocks ? *blocks : blocks.emplace());
                       });
}

absl::StatusOr<std::vector<SnapshotSummary>> ListSnapshots(Database& database) {
  std::vector<SnapshotSummary> list;
  RETURN_IF_ERROR(database.Run(
      "SELECT number, name, time_ns, final, EXISTS(SELECT 1 FROM blocks WHERE snapshot = number), "
      "processes, live_blocks, live_bytes, lost_bytes, rss_bytes, errors, dropped_events, "
      "untraced, growing, missed FROM snapshots ORDER BY number",
      {}, [&](Row row) {
        list.push_back({.number = row.Integer(0),
                        .name = std::string(row.Bytes(1)),
                        .time = absl::FromUnixNanos(row.Integer(2)),
                        .final = row.Integer(3) != 0,
                        .has_blocks = row.Integer(4) != 0,
                        .processes = row.Integer(5),
                        .live = {row.Integer(6), row.Integer(7)},
                        .lost_bytes = row.IsNull(8) ? std::nullopt : std::optional(row.Integer(8)),
                        .rss_bytes = row.Integer(9),
                        .errors = row.Integer(10),
                        .dropped_events = row.Integer(11),
                        .untraced = row.Integer(12),
                        .growing = row.Integer(13),
                        .missed = row.Integer(14)});
        return absl::OkStatus();
      }));
  return list;
}

}  // namespace mlbpf
