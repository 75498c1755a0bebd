#include "store/records.h"

#include "absl/strings/str_cat.h"
#include "base/checksum.h"
#include "codec/packing.h"

namespace mlbpf {
namespace {

absl::StatusOr<int64_t> FindOrInsert(Database& database, const char* table, std::string_view body) {
  const Database::Values values = {int64_t{Checksum(body)}, Blob{body}};
  ASSIGN_OR_RETURN(const int64_t id, database.Integer(absl::StrCat("SELECT id FROM ", table,
                                                                   " WHERE crc = ? AND body = ?"),
                                                      values));
  if (id != 0) return id;
  return database.Integer(
      absl::StrCat("INSERT INTO ", table, "(crc, body) VALUES(?, ?) RETURNING id"), values);
}

absl::StatusOr<std::string> Fetch(Database& database, const char* table, int64_t id) {
  std::optional<std::string> body;
  RETURN_IF_ERROR(database.Run(absl::StrCat("SELECT crc, body FROM ", table, " WHERE id = ?"), {id},
                               [&](Row row) {
                                 if (row.Integer(0) == Checksum(row.Bytes(1))) body = row.Bytes(1);
                                 return absl::OkStatus();
                               }));
  if (!body) return Damaged(absl::StrCat("row ", id, " of ", table, " is lost"));
  return *std::move(body);
}

using Ids = absl::flat_hash_set<int64_t>;

// Gives the rows that the kept ones refer to.
absl::StatusOr<Ids> KeepOnly(Database& database, const char* table, const Ids& kept) {
  Ids children;
  std::vector<int64_t> unused;
  RETURN_IF_ERROR(
      database.Run(absl::StrCat("SELECT id, body FROM ", table), {}, [&](Row row) -> absl::Status {
        if (!kept.contains(row.Integer(0))) {
          unused.push_back(row.Integer(0));
          return absl::OkStatus();
        }
        ASSIGN_OR_RETURN(const std::vector<int64_t> named, RowsNamedIn(row.Bytes(1)));
        children.insert(named.begin(), named.end());
        return absl::OkStatus();
      }));
  for (const int64_t id : unused) {
    RETURN_IF_ERROR(database.Run(absl::StrCat("DELETE FROM ", table, " WHERE id = ?"), {id}));
  }
  return children;
}

}  // namespace

StoreRow RowStorer(Database& database) { return std::bind_front(FindOrInsert, std::ref(database)); }
FetchRow RowFetcher(Database& database) { return std::bind_front(Fetch, std::ref(database)); }

absl::Status KeepOnlyStacks(Database& database, const Ids& ids) {
  Ids kept = ids;
  for (const char* table : {kStacksTable, kFramesTable, kModulesTable}) {
    ASSIGN_OR_RETURN(kept, KeepOnly(database, table, kept));
  }
  return absl::OkStatus();
}

absl::Status CopyStacks(Database& from, const Ids& ids, Database& to) {
  Ids wanted = ids;
  for (const char* table : {kStacksTable, kFramesTable, kModulesTable}) {
    for (const int64_t id : wanted) RETURN_IF_ERROR(from.CopyRows(table, "id", id, to));
    ASSIGN_OR_RETURN(wanted, KeepOnly(to, table, wanted));
  }
  return absl::OkStatus();
}

}  // namespace mlbpf
