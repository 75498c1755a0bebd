// A thin owner of one SQLite connection. Each error is worded for the user of a history file.
//
//   RETURN_IF_ERROR(db.Run("SELECT name FROM snapshots WHERE number = ?", {7}, [&](Row row) {
//     name = row.Bytes(0);
//     return absl::OkStatus();
//   }));
#pragma once

#include <cstdint>
#include <functional>
#include <initializer_list>
#include <memory>
#include <string>
#include <string_view>
#include <variant>

#include "absl/container/flat_hash_map.h"
#include "absl/time/time.h"
#include "base/status.h"

struct sqlite3;
struct sqlite3_stmt;

namespace mlbpf {

// How long a statement waits for another program's lock.
inline constexpr absl::Duration kLockTimeout = absl::Seconds(10);
bool IsLockedByAnother(const absl::Status& status);

struct Blob {
  std::string_view bytes;
};

class Row {
 public:
  explicit Row(sqlite3_stmt* statement) : statement_(statement) {}
  bool IsNull(int column) const;
  int64_t Integer(int column) const;
  // Of text or a blob. Valid until the next row.
  std::string_view Bytes(int column) const;

 private:
  friend class Database;
  sqlite3_stmt* statement_;
};

class Database {
 public:
  using Value = std::variant<std::nullptr_t, int64_t, std::string_view, Blob>;
  using Values = std::initializer_list<Value>;

  // Reads and changes nothing yet. A file that may not be written is opened for reading.
  static absl::StatusOr<Database> Open(const std::string& path);

  // Empty, or a copy of the bytes of a file.
  static absl::StatusOr<Database> InMemory(std::string_view image = {});
  absl::StatusOr<std::string> Image();

  // Runs one statement, which stays prepared. `on_row` must not run the same one.
  absl::Status Run(const std::string& sql, Values values = {},
                   const std::function<absl::Status(Row)>& on_row = {});
  // The first column of the first row, or 0 if there is none.
  absl::StatusOr<int64_t> Integer(const std::string& sql, Values values = {});
  absl::Status RunScript(const std::string& sql);

  // The rows of `table` that have `value` in `column`, into a table of the same shape.
  absl::Status CopyRows(const char* table, const char* column, int64_t value, Database& to);

  // Commits if `body` succeeds, and otherwise leaves the file as it was.
  absl::Status Transaction(const std::function<absl::Status()>& body, const char* begin = "BEGIN");

  void SetTimeout(absl::Duration timeout);
  // Page by page, into an empty database.
  absl::Status CopyTo(Database& to);

  // Whether its journal is a write-ahead log.
  absl::StatusOr<bool> HasLog();
  // Copies the log into the file as far as readers allow, without waiting. True if that was all.
  bool EmptyLog();
  // Otherwise the last connection to close writes to the file, and deletes the log.
  void KeepLogAtClose();

  // These go through SQLite's descriptor, since closing another one would drop its locks.
  int64_t FileSize();
  std::string FirstBytes(int count);

  // The last error came from a journal or a log, for which a reader would have to write.
  bool NeedsToWrite() const;

 private:
  struct Closer {
    void operator()(sqlite3* connection) const;
    void operator()(sqlite3_stmt* statement) const;
  };

  static absl::StatusOr<Database> Connect(const std::string& name);
  absl::StatusOr<sqlite3_stmt*> Prepared(const std::string& sql);
  absl::Status LastError() const;

  std::unique_ptr<sqlite3, Closer> connection_;
  absl::flat_hash_map<std::string, std::unique_ptr<sqlite3_stmt, Closer>> statements_;
};

}  // namespace mlbpf
