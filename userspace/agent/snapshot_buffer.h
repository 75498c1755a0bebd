// The newest snapshots, encoded, until a workstation has time for them. Any thread may use it.
#pragma once

#include <deque>
#include <mutex>
#include <string>

#include "base/status.h"
#include "model/snapshot.h"

namespace mlbpf {

class SnapshotBuffer {
 public:
  struct State {
    int64_t oldest = 0;  // Numbers; 0 while it is empty.
    int64_t newest = 0;
    int64_t pulled = 0;  // A client has said that it holds all up to this one.
  };

  explicit SnapshotBuffer(size_t capacity);

  uint64_t id() const { return id_; }
  State state() const;
  absl::Status CheckName(const std::string& name) const;

  // Gives it the next number. The oldest make room, and single blocks are left out if they would
  // not fit.
  void Add(Snapshot& snapshot, bool final);
  // A capture of all that it holds.
  std::string Contents() const;
  // The same for a client that holds those up to `last`, which may be another capture's.
  std::string Pull(const Origin& last);

 private:
  struct Record {
    int64_t number;
    std::string name;
    std::string bytes;
  };

  std::string After(int64_t number) const;

  const size_t capacity_;
  const uint64_t id_;
  mutable std::mutex mutex_;
  std::deque<Record> records_;
  size_t size_ = 0;
  State state_;
};

}  // namespace mlbpf
