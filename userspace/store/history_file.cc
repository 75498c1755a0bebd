#include "store/history_file.h"

#include <sys/stat.h>
#include <unistd.h>

#include <filesystem>
#include <optional>

#include "absl/strings/str_cat.h"
#include "base/scratch_dir.h"
#include "base/units.h"

namespace mlbpf {
namespace {

namespace fs = std::filesystem;

constexpr uint32_t kApplicationId = 0x6d6c6270;  // "mlbp"

// AUTOINCREMENT, because a number that a user or a reader's cache has seen must never come back.
constexpr char kTables[] = R"(
CREATE TABLE snapshots(
  number INTEGER PRIMARY KEY AUTOINCREMENT, name TEXT UNIQUE, time_ns INTEGER NOT NULL,
  final INTEGER NOT NULL, processes INTEGER NOT NULL, live_blocks INTEGER NOT NULL,
  live_bytes INTEGER NOT NULL, lost_bytes INTEGER, rss_bytes INTEGER NOT NULL,
  errors INTEGER NOT NULL, dropped_events INTEGER NOT NULL, untraced INTEGER NOT NULL,
  growing INTEGER NOT NULL, missed INTEGER NOT NULL DEFAULT 0);
CREATE TABLE contents(snapshot INTEGER PRIMARY KEY, stacks BLOB NOT NULL, body BLOB NOT NULL);
CREATE TABLE blocks(
  snapshot INTEGER NOT NULL, process INTEGER NOT NULL, part INTEGER NOT NULL, body BLOB NOT NULL,
  PRIMARY KEY(snapshot, process, part));
CREATE TABLE stacks(id INTEGER PRIMARY KEY AUTOINCREMENT, crc INTEGER NOT NULL, body BLOB NOT NULL);
CREATE TABLE frames(id INTEGER PRIMARY KEY AUTOINCREMENT, crc INTEGER NOT NULL, body BLOB NOT NULL);
CREATE TABLE modules(id INTEGER PRIMARY KEY AUTOINCREMENT, crc INTEGER NOT NULL, body BLOB NOT NULL);
CREATE INDEX stacks_by_crc ON stacks(crc);
CREATE INDEX frames_by_crc ON frames(crc);
CREATE INDEX modules_by_crc ON modules(crc);
)";

// The first bytes of the file, as https://sqlite.org/fileformat.html lays them out.
class Header {
 public:
  static constexpr int kSize = 100;
  static constexpr int kVersionsOffset = 18;  // Two bytes: 1 for a journal, 2 for a log.

  explicit Header(Database& database) : bytes_(database.FirstBytes(kSize)) {}

  bool whole() const { return bytes_.size() == kSize; }
  bool StartsLikeSqlite() const {
    const std::string_view magic("SQLite format 3\0", 16);
    return magic.starts_with(std::string_view(bytes_).substr(0, magic.size()));
  }
  int64_t file_size() const { return BigEndian(16, 2) * BigEndian(28, 4); }
  int64_t user_version() const { return BigEndian(60, 4); }
  int64_t application_id() const { return BigEndian(68, 4); }

 private:
  int64_t BigEndian(size_t offset, size_t length) const {
    int64_t value = 0;
    for (const char byte : bytes_.substr(offset, length)) value = value << 8 | (byte & 0xff);
    return value;
  }

  std::string bytes_;
};

absl::Status NotAHistory(const std::string& reason) {
  return WithHint(absl::FailedPreconditionError("not an mlbpf history: " + reason),
                  "A history is a file that mlbpf made with -o FILE.");
}

absl::Status CutShort(int64_t size, const std::string& expected) {
  return WithHint(absl::DataLossError(absl::StrCat("the history is cut short: it has ",
                                                   FormatCount(size, "byte"), expected)),
                  "If it is a copy, copy it again.");
}

absl::Status CheckKind(Database& database) {
  if (database.FileSize() == 0) return absl::OkStatus();
  const Header header(database);
  if (!header.StartsLikeSqlite()) return NotAHistory("it is some other kind of file");
  if (!header.whole()) return CutShort(database.FileSize(), "");
  if (header.application_id() != kApplicationId) {
    return NotAHistory("it is another program's SQLite database");
  }
  if (header.user_version() > kHistoryFormat) {
    return WithHint(absl::FailedPreconditionError(
                        absl::StrCat("the history has the newer format ", header.user_version(),
                                     ", and this mlbpf knows format ", kHistoryFormat)),
                    "Use the mlbpf that wrote it, or a later one.");
  }
  return absl::OkStatus();
}

std::string SideFile(const std::string& path, const char* suffix) {
  std::error_code error;
  return fs::canonical(path, error).string() + suffix;
}

// Empty if there is no log.
std::optional<uintmax_t> SizeOfLog(const std::string& path) {
  std::error_code error;
  const uintmax_t size = fs::file_size(SideFile(path, "-wal"), error);
  return error ? std::nullopt : std::optional(size);
}

// The first read takes the lock and undoes a write that was killed. Only then is the size final.
absl::Status CheckSize(Database& database, const std::string& path,
                       bool* needs_to_write = nullptr) {
  return database.Transaction([&] {
    absl::Status read = database.Run("SELECT count(*) FROM sqlite_schema");
    if (needs_to_write != nullptr) *needs_to_write = database.NeedsToWrite();
    if (!read.ok() && !absl::IsDataLoss(read)) return read;
    if (SizeOfLog(path) > 0) return read;  // The last pages may still be there.
    const Header header(database);
    if (!header.whole() || database.FileSize() >= header.file_size()) return read;
    return CutShort(database.FileSize(), " of " + FormatCount(header.file_size()));
  });
}

absl::StatusOr<Database> OpenChecked(const std::string& path) {
  struct stat file;
  if (stat(path.c_str(), &file) != 0) return ErrnoError("cannot open the history");
  if (!S_ISREG(file.st_mode)) {
    return NotAHistory(S_ISDIR(file.st_mode) ? "it is a directory" : "it is not a regular file");
  }
  ASSIGN_OR_RETURN(Database database, Database::Open(path));
  RETURN_IF_ERROR(CheckKind(database));
  // Those who may only read depend on side files that they could not make again.
  if (SizeOfLog(path)) database.KeepLogAtClose();
  return database;
}

// For a reader who may neither undo a killed write in place nor make the side files of a log. The
// copy lives as long as it is open.
absl::StatusOr<Database> OpenPrivateCopy(const std::string& path) {
  ASSIGN_OR_RETURN(const ScratchDir directory, MakeScratchDir());
  const std::string copy = *directory + "/history";
  for (const char* suffix : {"-journal", "-wal", ""}) {
    std::error_code error;
    if (!fs::copy_file(SideFile(path, suffix), copy + suffix, error) &&
        error != std::errc::no_such_file_or_directory) {
      return ErrnoError("cannot copy it to recover from an interrupted write", error.value());
    }
    fs::permissions(copy + suffix, fs::perms::owner_read | fs::perms::owner_write, error);
  }
  ASSIGN_OR_RETURN(Database database, OpenChecked(copy));
  RETURN_IF_ERROR(CheckSize(database, copy));
  return database;
}

// One transaction, so that the file is a history or stays empty.
absl::Status MakeTables(Database& database) {
  return database.Transaction([&] {
    return database.RunScript(absl::StrCat("PRAGMA auto_vacuum = FULL;",
                                           "PRAGMA application_id = ", kApplicationId, ";",
                                           "PRAGMA user_version = ", kHistoryFormat, ";", kTables));
  });
}

}  // namespace

absl::StatusOr<Database> OpenHistoryToRead(const std::string& path) {
  ASSIGN_OR_RETURN(Database database, OpenChecked(path));
  bool needs_to_write = false;
  const absl::Status checked = CheckSize(database, path, &needs_to_write);
  if (needs_to_write) {
    ASSIGN_OR_RETURN(database, OpenPrivateCopy(path));
  } else if (!checked.ok()) {
    return checked;
  }
  if (database.FileSize() == 0) return NotAHistory("it is empty");
  RETURN_IF_ERROR(database.Run("PRAGMA query_only = ON"));
  return database;
}

absl::StatusOr<Database> OpenHistoryToWrite(const std::string& path) {
  ASSIGN_OR_RETURN(Database database, OpenChecked(path));
  RETURN_IF_ERROR(CheckSize(database, path));
  // A writer seldom reads a page twice, so a larger cache would only fill up.
  // Deleting the journal is the commit, and only EXTRA makes that outlive a power cut.
  RETURN_IF_ERROR(database.RunScript(
      "PRAGMA synchronous = EXTRA; "
      "PRAGMA secure_delete = FAST; PRAGMA temp_store = MEMORY; PRAGMA cache_size = -128"));
  if (database.FileSize() == 0) RETURN_IF_ERROR(MakeTables(database));
  return database;
}

absl::Status MarkAsWithoutLog(const Fd& file) {
  if (pwrite(file.get(), "\1\1", 2, Header::kVersionsOffset) == 2 && fsync(file.get()) == 0) {
    return absl::OkStatus();
  }
  return ErrnoError("cannot write its header");
}

absl::StatusOr<Database> MakeHistoryInMemory() {
  ASSIGN_OR_RETURN(Database database, Database::InMemory());
  RETURN_IF_ERROR(MakeTables(database));
  return database;
}

absl::StatusOr<Database> OpenHistoryImage(std::string_view image) {
  if (image.empty()) return NotAHistory("it is empty");
  ASSIGN_OR_RETURN(Database database, Database::InMemory(image));
  RETURN_IF_ERROR(CheckKind(database));
  return database;
}

}  // namespace mlbpf
