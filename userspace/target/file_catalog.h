// Every executable and library that mlbpf knows, each read once however many processes map it.
//
// A file that no process maps is closed, and gets its id back if it is mapped again. Once nothing
// refers to it, it is forgotten, and its id is never used again.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "base/worker_pool.h"
#include "target/object_file.h"

namespace mlbpf {

class FileCatalog {
 public:
  FileCatalog(ElfReader& reader, SymbolQuery query) : reader_(reader), query_(std::move(query)) {}

  // For a user that walks no stack. It comes before the first file.
  void SkipUnwindTables() { reads_unwind_tables_ = false; }
  // From now on files are read on other threads, and each is waited for only this long.
  void ReadInBackground(absl::Duration timeout) { timeout_ = timeout; }

  // Calls `open`, which may hang on a file server. While a call with this key does, no other is
  // made.
  absl::StatusOr<Fd> Open(const std::string& key, const std::function<absl::StatusOr<Fd>()>& open);
  // `root` is the root directory of the process that knows the file by `path`.
  ObjectFile& Add(Fd fd, const std::string& path, std::shared_ptr<const Fd> root);
  // Code that exists only in memory: the vdso.
  absl::StatusOr<ObjectFile*> AddImage(const std::string& bytes, const std::string& name);
  // Says why a file that was added has no contents yet. A later call may succeed.
  absl::Status AwaitContents(ObjectFile& file);

  void Close(ObjectFile& file);
  void Forget(const ObjectFile& file);

  // Whether a version of the file that has since been overwritten in place still carries probes.
  bool HasStaleLinks(const ObjectFile& file) const;

  bool Has(ModuleId id) const { return files_.contains(id); }
  bool IsOpen(const FileIdentity& file) const {
    const auto id = by_identity_.find(file);
    return id != by_identity_.end() && Get(id->second).is_open();
  }
  ObjectFile& Get(ModuleId id) const { return *files_.at(id).file; }
  std::vector<ObjectFile*> All() const;
  ElfReader& reader() const { return reader_; }

 private:
  struct Entry {
    std::unique_ptr<ObjectFile> file;
    // Once a file is closed its inode may go to another, which then has a later time of change.
    absl::Time changed_at_close;
    std::future<FileContents> reading;
    absl::Duration deadline;
    absl::Status shortage;  // Why the last reading failed.
  };

  FileContents ReadContents(int fd) const;
  void StartReading(Entry& entry);
  static void TakeContents(Entry& entry, FileContents contents);

  ElfReader& reader_;
  const SymbolQuery query_;
  absl::Duration timeout_ = absl::InfiniteDuration();
  bool reads_unwind_tables_ = true;
  uint32_t last_id_ = 0;
  std::map<ModuleId, Entry> files_;
  std::map<FileIdentity, ModuleId> by_identity_;
  std::map<std::string, ModuleId> by_image_;
  std::map<std::string, std::future<absl::StatusOr<Fd>>> slow_openings_;
  WorkerPool openers_{/*at_once=*/4, /*most_threads=*/64};
  WorkerPool readers_{/*at_once=*/1, /*most_threads=*/4};
};

}  // namespace mlbpf
