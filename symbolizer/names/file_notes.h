// What a ConfinedSymbolizer has learnt about files, whichever of its children it came from. Any
// thread may use it.
#pragma once

#include <map>
#include <mutex>
#include <string>

#include "base/file_identity.h"
#include "base/status.h"

namespace mlbpf {

class FileNotes {
 public:
  std::string BuildId(const FileIdentity& file) const { return Find(file).build_id; }
  void SetBuildId(const FileIdentity& file, const std::string& build_id) {
    const std::lock_guard lock(mutex_);
    notes_[file].build_id = build_id;
  }

  // A file that has cost a fresh child its life is not tried again at every snapshot.
  absl::Status Failure(const FileIdentity& file) const { return Find(file).failure; }
  void SetFailure(const FileIdentity& file, const absl::Status& failure) {
    const std::lock_guard lock(mutex_);
    notes_[file].failure = failure;
  }

  void Forget(const FileIdentity& file) {
    const std::lock_guard lock(mutex_);
    notes_.erase(file);
  }

 private:
  struct Note {
    std::string build_id;
    absl::Status failure;
  };

  Note Find(const FileIdentity& file) const {
    const std::lock_guard lock(mutex_);
    const auto note = notes_.find(file);
    return note == notes_.end() ? Note() : note->second;
  }

  mutable std::mutex mutex_;
  std::map<FileIdentity, Note> notes_;
};

}  // namespace mlbpf
