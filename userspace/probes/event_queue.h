// Empties the ring buffer on a thread of its own, so that slow work elsewhere drops no event.
#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <thread>
#include <vector>

#include "base/fd.h"
#include "probes/bpf_support.h"
#include "probes/events.h"
#include "probes/link_table.h"

namespace mlbpf {

class EventQueue {
 public:
  // With `limit` bytes queued, the ring is left to fill, and the probes count what they drop.
  static absl::StatusOr<std::unique_ptr<EventQueue>> Create(int ring_map, LinkTable& links,
                                                            size_t limit);
  ~EventQueue();

  // Readable while events are waiting.
  int fd() const { return waiting_.get(); }
  // All events so far, in the order in which they happened.
  std::vector<Event> Take();
  uint64_t bytes_read() const { return Shared(positions_[0]); }

 private:
  struct PartialCopy {
    uint64_t address = 0;
    std::string bytes;
  };

  EventQueue(LinkTable& links, size_t limit) : links_(links), limit_(limit) {}

  void ReadLoop();
  void Consume();
  void Decode(const void* record, size_t size);
  void DecodeStack(const void* record, size_t size);
  void DecodeLibrary(const void* record, size_t size);

  LinkTable& links_;
  const size_t limit_;
  ring_buffer* ring_ = nullptr;
  MappedArray<unsigned long>
      positions_;  // The ring's first two pages: the reader's and the writers'.
  Fd waiting_;
  Fd stop_;
  std::thread reader_;

  std::mutex mutex_;
  std::vector<Event> events_;
  size_t queued_bytes_ = 0;
  size_t records_left_ = 0;
  std::map<uint64_t, PartialCopy> copies_;  // By thread.
  std::map<ProgramId, LoadedLibraries> lists_;
};

}  // namespace mlbpf
