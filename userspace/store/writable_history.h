// A history's file, held by its one writer in such a way that no reader can hold up a save.
//
// At rest a history is one file with a rollback journal, which anyone who may read it can query.
// There a reader's lock would stop the writer, so a trace that saves more than once turns to a
// write-ahead log, copies that into the file after each save, and turns back at its end. A reader
// can stop only those two turns. A copy then takes the file's place, and the reader keeps the old.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "base/file_identity.h"
#include "base/private_file.h"
#include "store/database.h"

namespace mlbpf {

class WritableHistory {
 public:
  // Makes the file, or goes on with the history in it, which it does not change yet.
  static absl::StatusOr<std::unique_ptr<WritableHistory>> Open(const std::string& path,
                                                               const FileAccess& file_access);
  ~WritableHistory();

  // A write may put another connection in its place.
  Database& database() { return *database_; }

  // Runs `body` as one transaction. `more_follow` says that the trace goes on.
  absl::Status Write(const std::function<absl::Status()>& body, bool more_follow);

  // The file has been deleted or renamed, and takes no more.
  bool HasMoved() const { return CurrentPath() != path_; }
  // Another program has written to the file, which SQLite does not notice while it has a log.
  bool WasOverwritten() const { return has_log_ && Identify(lock_.get()) != as_we_left_it_; }

 private:
  explicit WritableHistory(Fd lock);

  // Empty once the file is deleted.
  std::string CurrentPath() const;
  absl::Status Connect();
  void Disconnect();
  absl::Status StartLog();
  void EndLog();
  // Runs `change`, and once more on a copy if a reader's lock has stopped it.
  absl::Status PastReaders(const std::function<absl::Status()>& change);
  absl::Status ReplaceWithCopy(const std::string& path);
  void RemoveOwnLog() const;

  Fd lock_;
  const std::string path_;  // Without symbolic links, as SQLite names the side files after it.
  std::optional<Database> database_;
  bool is_connected_ = false;  // False while database_ is that of a file that was replaced.
  bool has_log_ = false;
  ino_t log_inode_ = 0;
  FileIdentity as_we_left_it_;
};

}  // namespace mlbpf
