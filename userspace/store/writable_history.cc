#include "store/writable_history.h"

#include <sys/mman.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include <filesystem>
#include <tuple>

#include "absl/cleanup/cleanup.h"
#include "absl/time/clock.h"
#include "base/clock.h"
#include "store/history_file.h"

namespace mlbpf {
namespace {

// Long enough for an ordinary query to end, which spares a copy of the file.
constexpr absl::Duration kWaitForReaders = absl::Milliseconds(250);
// A reader that never lets go must not make the log fill the disk.
constexpr int64_t kLargestLog = 32 << 20;
constexpr uint64_t kRoomForLog = 256 << 10;

// One writer at a time. The lock is on the first byte, which SQLite's own locks never cover.
absl::Status LockForWriting(const Fd& file) {
  const struct flock first_byte = {.l_type = F_WRLCK, .l_whence = SEEK_SET, .l_len = 1};
  if (fcntl(file.get(), F_OFD_SETLK, &first_byte) == 0) return absl::OkStatus();
  if (errno != EAGAIN) return ErrnoError("cannot lock the history");
  return WithHint(absl::FailedPreconditionError("another mlbpf is writing this history"),
                  "Give each trace a file of its own.");
}

// All zero if there is no such file.
struct stat StatusOf(const std::string& path) {
  struct stat file {};
  lstat(path.c_str(), &file);
  return file;
}

// A log needs more room than a journal. Its index is a shared mapping, which the folders that a
// virtual machine shares may refuse.
bool CanHaveLog(const Fd& file) {
  struct statvfs disk {};
  if (fstatvfs(file.get(), &disk) == 0 && disk.f_blocks != 0 &&
      disk.f_bfree * disk.f_frsize < kRoomForLog) {
    return false;
  }
  void* const page = mmap(nullptr, 1, PROT_READ | PROT_WRITE, MAP_SHARED, file.get(), 0);
  return page != MAP_FAILED && munmap(page, 1) == 0;
}

bool TryForAWhile(const std::function<bool()>& attempt) {
  const absl::Duration deadline = Uptime() + kWaitForReaders;
  while (!attempt()) {
    if (Uptime() > deadline) return false;
    absl::SleepFor(absl::Milliseconds(10));
  }
  return true;
}

}  // namespace

WritableHistory::WritableHistory(Fd lock) : lock_(std::move(lock)), path_(CurrentPath()) {}

absl::StatusOr<std::unique_ptr<WritableHistory>> WritableHistory::Open(
    const std::string& path, const FileAccess& file_access) {
  Fd lock = CreatePrivately(path, O_RDWR | O_NONBLOCK | O_NOCTTY, file_access);
  if (!lock.valid()) return ErrnoError("cannot write the history");
  RETURN_IF_ERROR(LockForWriting(lock));
  std::unique_ptr<WritableHistory> history(new WritableHistory(std::move(lock)));
  RETURN_IF_ERROR(history->Connect());
  return history;
}

WritableHistory::~WritableHistory() {
  EndLog();
  Disconnect();
}

std::string WritableHistory::CurrentPath() const {
  std::error_code error;
  const std::string path = std::filesystem::read_symlink(PathOfFd(lock_.get()), error);
  return StatusOf(path).st_ino == Identify(lock_.get()).inode ? path : "";
}

absl::Status WritableHistory::Connect() {
  const struct stat file = StatusOf(path_);
  for (const char* suffix : kLogSuffixes) {
    const std::string side = path_ + suffix;
    if (S_ISREG(file.st_mode) && file.st_size == 0) {
      unlink(side.c_str());  // It was left by a history that had this name before.
    } else if (geteuid() == 0 && file.st_uid != 0 && StatusOf(side).st_uid == file.st_uid) {
      // In /tmp, SQLite could not open what a killed trace has left to sudo's caller. It gives
      // the file back as it opens it.
      std::ignore = lchown(side.c_str(), 0, -1);
    }
  }
  ASSIGN_OR_RETURN(Database database, OpenHistoryToWrite(path_));
  ASSIGN_OR_RETURN(has_log_, database.HasLog());
  database.KeepLogAtClose();
  database_ = std::move(database);
  is_connected_ = true;
  log_inode_ = StatusOf(path_ + "-wal").st_ino;
  as_we_left_it_ = Identify(lock_.get());
  return absl::OkStatus();
}

void WritableHistory::Disconnect() {
  if (has_log_ && HasMoved()) RemoveOwnLog();
  database_.reset();
}

// Another trace may have begun a history, and a log, under the same name.
void WritableHistory::RemoveOwnLog() const {
  if (StatusOf(path_ + "-wal").st_ino != log_inode_) return;
  for (const char* suffix : kLogSuffixes) unlink((path_ + suffix).c_str());
}

absl::Status WritableHistory::Write(const std::function<absl::Status()>& body, bool more_follow) {
  if (HasMoved()) return absl::FailedPreconditionError("it has been deleted or renamed");
  if (!is_connected_ || WasOverwritten()) RETURN_IF_ERROR(Connect());
  if (has_log_ && StatusOf(path_ + "-wal").st_size > kLargestLog && !database_->EmptyLog() &&
      ReplaceWithCopy(path_).ok()) {
    RETURN_IF_ERROR(Connect());
  }
  if (more_follow && !has_log_ && CanHaveLog(lock_)) RETURN_IF_ERROR(StartLog());
  // Without the lock, each statement that spills the cache would wait for a reader anew.
  const auto commit = [&] { return database_->Transaction(body, "BEGIN EXCLUSIVE"); };
  if (!has_log_) return PastReaders(commit);
  absl::Status status = commit();
  // The snapshot is safe in the log, whether or not a reader lets it into the file.
  if (!absl::IsDataLoss(status)) database_->EmptyLog();
  as_we_left_it_ = Identify(lock_.get());
  return status;
}

absl::Status WritableHistory::StartLog() {
  RETURN_IF_ERROR(PastReaders([&] { return database_->Run("PRAGMA journal_mode = WAL"); }));
  // The first read makes the side files, which a reader without the right to write could not do.
  absl::Status read = database_->Run("SELECT count(*) FROM sqlite_schema");
  ASSIGN_OR_RETURN(has_log_, database_->HasLog());
  log_inode_ = StatusOf(path_ + "-wal").st_ino;
  as_we_left_it_ = Identify(lock_.get());
  return read;
}

// Where this fails, as on a full disk, the log stays beside the file and nothing is lost.
void WritableHistory::EndLog() {
  const std::string path = CurrentPath();
  if (!has_log_ || path.empty() || WasOverwritten()) return;
  const bool file_is_whole = TryForAWhile([&] { return database_->EmptyLog(); });
  if (path == path_ && file_is_whole) {
    // A connection that is merely open stops this too. It is not cut off from later snapshots by a
    // copy, since the file is whole as it is.
    database_->SetTimeout(absl::ZeroDuration());
    has_log_ = !TryForAWhile([&] { return database_->Run("PRAGMA journal_mode = DELETE").ok(); });
  } else if (file_is_whole) {
    MarkAsWithoutLog(lock_).IgnoreError();  // SQLite writes to no file that has been renamed.
  } else {
    ReplaceWithCopy(path).IgnoreError();
  }
}

absl::Status WritableHistory::PastReaders(const std::function<absl::Status()>& change) {
  database_->SetTimeout(absl::ZeroDuration());
  absl::Status status;
  const bool got_past = TryForAWhile([&] { return !IsLockedByAnother(status = change()); });
  database_->SetTimeout(kLockTimeout);
  if (got_past) return status;
  RETURN_IF_ERROR(
      WithContext(ReplaceWithCopy(path_), "a reader holds it, and no copy can be made"));
  RETURN_IF_ERROR(Connect());
  return change();
}

absl::Status WritableHistory::ReplaceWithCopy(const std::string& path) {
  const std::string draft = path + "-copy";
  unlink(draft.c_str());
  ASSIGN_OR_RETURN(Fd copy, OpenFile(draft, O_RDWR | O_CREAT | O_EXCL, 0600));
  const absl::Cleanup remove_draft = [&] { unlink(draft.c_str()); };
  RETURN_IF_ERROR(LockForWriting(copy));
  fchmod(copy.get(), 0600);
  {
    ASSIGN_OR_RETURN(Database target, Database::Open(draft));
    RETURN_IF_ERROR(database_->CopyTo(target));
  }
  RETURN_IF_ERROR(MarkAsWithoutLog(copy));
  const struct stat old = StatusOf(path);
  // With another group than the old one's, it stays private.
  if (fchown(copy.get(), old.st_uid, old.st_gid) == 0) fchmod(copy.get(), old.st_mode & 0777);
  if (rename(draft.c_str(), path.c_str()) != 0) return ErrnoError("cannot replace it");
  // The new name must outlive a power cut before the log goes. Until then the log does no harm,
  // since the copy has the same pages.
  fsync(OpenFile(std::filesystem::path(path).parent_path(), O_RDONLY).value_or(Fd()).get());
  if (std::exchange(has_log_, false)) RemoveOwnLog();
  lock_ = std::move(copy);
  is_connected_ = false;
  return absl::OkStatus();
}

}  // namespace mlbpf
