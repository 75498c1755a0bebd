#include "store/database.h"

#include <sqlite3.h>

#include <algorithm>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_cat.h"
#include "codec/packing.h"

namespace mlbpf {
namespace {

constexpr char kLockedByAnother[] = "another program keeps it locked";

int Bind(sqlite3_stmt* statement, int index, const Database::Value& value) {
  if (const auto* number = std::get_if<int64_t>(&value)) {
    return sqlite3_bind_int64(statement, index, *number);
  }
  if (const auto* text = std::get_if<std::string_view>(&value)) {
    return sqlite3_bind_text64(statement, index, text->data(), text->size(), SQLITE_STATIC,
                               SQLITE_UTF8);
  }
  if (const auto* blob = std::get_if<Blob>(&value)) {
    return sqlite3_bind_blob64(statement, index, blob->bytes.data(), blob->bytes.size(),
                               SQLITE_STATIC);
  }
  return sqlite3_bind_null(statement, index);
}

sqlite3_file* FileOf(sqlite3* connection) {
  sqlite3_file* file = nullptr;
  sqlite3_file_control(connection, "main", SQLITE_FCNTL_FILE_POINTER, &file);
  return file;
}

}  // namespace

bool IsLockedByAnother(const absl::Status& status) { return status.message() == kLockedByAnother; }

bool Row::IsNull(int column) const {
  return sqlite3_column_type(statement_, column) == SQLITE_NULL;
}

int64_t Row::Integer(int column) const { return sqlite3_column_int64(statement_, column); }

std::string_view Row::Bytes(int column) const {
  const auto* bytes = static_cast<const char*>(sqlite3_column_blob(statement_, column));
  return {bytes, static_cast<size_t>(sqlite3_column_bytes(statement_, column))};
}

void Database::Closer::operator()(sqlite3* connection) const { sqlite3_close_v2(connection); }

void Database::Closer::operator()(sqlite3_stmt* statement) const { sqlite3_finalize(statement); }

absl::StatusOr<Database> Database::Open(const std::string& path) {
  // Names such as ":memory:" and "file:x" mean something else to SQLite.
  return Connect(path.starts_with('/') ? path : "./" + path);
}

absl::StatusOr<Database> Database::InMemory(std::string_view image) {
  ASSIGN_OR_RETURN(Database database, Connect(":memory:"));
  if (image.empty()) return database;
  auto* copy = static_cast<unsigned char*>(sqlite3_malloc64(image.size()));
  if (copy == nullptr) return absl::ResourceExhaustedError("there is no memory for the history");
  std::ranges::copy(image, copy);
  if (sqlite3_deserialize(database.connection_.get(), "main", copy, std::ssize(image),
                          std::ssize(image), SQLITE_DESERIALIZE_FREEONCLOSE) != SQLITE_OK) {
    return database.LastError();
  }
  return database;
}

absl::StatusOr<std::string> Database::Image() {
  sqlite3_int64 size = 0;
  unsigned char* bytes = sqlite3_serialize(connection_.get(), "main", &size, 0);
  if (bytes == nullptr) return absl::ResourceExhaustedError("there is no memory for the history");
  const absl::Cleanup release = [bytes] { sqlite3_free(bytes); };
  return std::string(reinterpret_cast<const char*>(bytes), size);
}

absl::StatusOr<Database> Database::Connect(const std::string& name) {
  sqlite3* connection = nullptr;
  const int result = sqlite3_open_v2(name.c_str(), &connection,
                                     SQLITE_OPEN_READWRITE | SQLITE_OPEN_NOMUTEX, nullptr);
  Database database;
  database.connection_.reset(connection);
  if (result != SQLITE_OK) return database.LastError();
  database.SetTimeout(kLockTimeout);
  // The file may come from anywhere, so it gets to run no SQL of its own.
  sqlite3_db_config(connection, SQLITE_DBCONFIG_DEFENSIVE, 1, nullptr);
  for (const int feature : {SQLITE_DBCONFIG_ENABLE_VIEW, SQLITE_DBCONFIG_ENABLE_TRIGGER,
                            SQLITE_DBCONFIG_TRUSTED_SCHEMA}) {
    sqlite3_db_config(connection, feature, 0, nullptr);
  }
  return database;
}

absl::StatusOr<sqlite3_stmt*> Database::Prepared(const std::string& sql) {
  auto& prepared = statements_[sql];
  if (prepared != nullptr) return prepared.get();
  sqlite3_stmt* statement = nullptr;
  if (sqlite3_prepare_v2(connection_.get(), sql.c_str(), -1, &statement, nullptr) != SQLITE_OK) {
    return LastError();
  }
  prepared.reset(statement);
  return statement;
}

absl::Status Database::Run(const std::string& sql, Values values,
                           const std::function<absl::Status(Row)>& on_row) {
  ASSIGN_OR_RETURN(sqlite3_stmt * statement, Prepared(sql));
  const absl::Cleanup reset = [statement] { sqlite3_reset(statement); };
  int index = 0;
  for (const Value& value : values) {
    if (Bind(statement, ++index, value) != SQLITE_OK) return LastError();
  }
  int result;
  while ((result = sqlite3_step(statement)) == SQLITE_ROW) {
    if (on_row) RETURN_IF_ERROR(on_row(Row(statement)));
  }
  return result == SQLITE_DONE ? absl::OkStatus() : LastError();
}

absl::StatusOr<int64_t> Database::Integer(const std::string& sql, Values values) {
  int64_t value = 0;
  RETURN_IF_ERROR(Run(sql, values, [&](Row row) {
    value = row.Integer(0);
    return absl::OkStatus();
  }));
  return value;
}

absl::Status Database::RunScript(const std::string& sql) {
  const int result = sqlite3_exec(connection_.get(), sql.c_str(), nullptr, nullptr, nullptr);
  return result == SQLITE_OK ? absl::OkStatus() : LastError();
}

absl::Status Database::CopyRows(const char* table, const char* column, int64_t value,
                                Database& to) {
  return Run(absl::StrCat("SELECT * FROM ", table, " WHERE ", column, " = ?"), {value},
             [&](Row row) -> absl::Status {
               const int columns = sqlite3_column_count(row.statement_);
               std::string sql = absl::StrCat("INSERT INTO ", table, " VALUES(?");
               for (int i = 1; i < columns; ++i) sql += ", ?";
               ASSIGN_OR_RETURN(sqlite3_stmt * insert, to.Prepared(sql += ")"));
               for (int i = 0; i < columns; ++i) {
                 sqlite3_bind_value(insert, i + 1, sqlite3_column_value(row.statement_, i));
               }
               return to.Run(sql);
             });
}

absl::Status Database::Transaction(const std::function<absl::Status()>& body, const char* begin) {
  RETURN_IF_ERROR(Run(begin));
  absl::Status status = body();
  if (status.ok()) status = Run("COMMIT");
  // After some errors SQLite has rolled back by itself.
  if (!sqlite3_get_autocommit(connection_.get())) Run("ROLLBACK").IgnoreError();
  return status;
}

void Database::SetTimeout(absl::Duration timeout) {
  sqlite3_busy_timeout(connection_.get(), static_cast<int>(absl::ToInt64Milliseconds(timeout)));
}

absl::Status Database::CopyTo(Database& to) {
  sqlite3_backup* copy =
      sqlite3_backup_init(to.connection_.get(), "main", connection_.get(), "main");
  if (copy == nullptr) return to.LastError();
  const int result = sqlite3_backup_step(copy, -1);
  sqlite3_backup_finish(copy);
  return result == SQLITE_DONE ? absl::OkStatus() : to.LastError();
}

absl::StatusOr<bool> Database::HasLog() {
  bool has_log = false;
  RETURN_IF_ERROR(Run("PRAGMA journal_mode", {}, [&](Row row) {
    has_log = row.Bytes(0) == "wal";
    return absl::OkStatus();
  }));
  return has_log;
}

bool Database::EmptyLog() {
  int pages = -1;
  int copied = -1;
  SetTimeout(absl::ZeroDuration());
  const int result = sqlite3_wal_checkpoint_v2(connection_.get(), "main",
                                               SQLITE_CHECKPOINT_TRUNCATE, &pages, &copied);
  SetTimeout(kLockTimeout);
  return (result == SQLITE_OK || result == SQLITE_BUSY) && pages >= 0 && copied == pages;
}

void Database::KeepLogAtClose() {
  sqlite3_db_config(connection_.get(), SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1, nullptr);
}

int64_t Database::FileSize() {
  sqlite3_file* file = FileOf(connection_.get());
  sqlite3_int64 size = 0;
  file->pMethods->xFileSize(file, &size);
  return size;
}

std::string Database::FirstBytes(int count) {
  std::string bytes(std::min<int64_t>(count, FileSize()), '\0');
  sqlite3_file* file = FileOf(connection_.get());
  file->pMethods->xRead(file, bytes.data(), static_cast<int>(bytes.size()), 0);
  return bytes;
}

bool Database::NeedsToWrite() const {
  const int code = sqlite3_extended_errcode(connection_.get());
  const int kind = sqlite3_errcode(connection_.get());
  return kind == SQLITE_READONLY || kind == SQLITE_CANTOPEN || code == SQLITE_IOERR_DELETE ||
         code == SQLITE_IOERR_SHMSIZE;
}

absl::Status Database::LastError() const {
  const std::string message = sqlite3_errmsg(connection_.get());
  const int error = sqlite3_system_errno(connection_.get());
  if (sqlite3_extended_errcode(connection_.get()) == SQLITE_IOERR_SHMSIZE) {
    return absl::ResourceExhaustedError("the disk is full");
  }
  switch (sqlite3_errcode(connection_.get())) {
    case SQLITE_FULL:
      return absl::ResourceExhaustedError("the disk is full");
    case SQLITE_BUSY:
      return absl::UnavailableError(kLockedByAnother);
    case SQLITE_CANTOPEN:
    case SQLITE_IOERR:
      return error == 0 ? absl::UnavailableError(message) : ErrnoError(message, error);
    case SQLITE_READONLY:
      return absl::PermissionDeniedError("it or its directory may not be written");
    case SQLITE_CORRUPT:
    case SQLITE_NOTADB:
    case SQLITE_ERROR:  // The statements are fixed, so it is the tables that are wrong.
      return Damaged(message);
    default:
      return absl::InternalError(message);
  }
}

}  // namespace mlbpf
