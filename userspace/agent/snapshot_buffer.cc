#include "agent/snapshot_buffer.h"

#include <algorithm>

#include "base/random_id.h"
#include "codec/capture_file.h"
#include "codec/snapshot_name.h"

namespace mlbpf {

SnapshotBuffer::SnapshotBuffer(size_t capacity) : capacity_(capacity), id_(NewRandomId()) {}

SnapshotBuffer::State SnapshotBuffer::state() const {
  const std::lock_guard lock(mutex_);
  return state_;
}

absl::Status SnapshotBuffer::CheckName(const std::string& name) const {
  RETURN_IF_ERROR(CheckSnapshotName(name));
  const std::lock_guard lock(mutex_);
  if (std::ranges::count(records_, name, &Record::name) == 0) return absl::OkStatus();
  return absl::InvalidArgumentError("the agent already has a snapshot named '" + name + "'");
}

void SnapshotBuffer::Add(Snapshot& snapshot, bool final) {
  snapshot.number = state().newest + 1;
  std::string bytes = EncodeCaptured(snapshot, final);
  // Blocks must not push out all that nobody has pulled yet.
  if (bytes.size() > capacity_ / 2) {
    for (Process& process : snapshot.processes) process.blocks.reset();
    bytes = EncodeCaptured(snapshot, final);
  }
  const std::lock_guard lock(mutex_);
  size_ += bytes.size();
  for (; size_ > capacity_ && !records_.empty(); records_.pop_front())
    size_ -= records_.front().bytes.size();
  records_.push_back({snapshot.number, snapshot.name, std::move(bytes)});
  state_.oldest = records_.front().number;
  state_.newest = snapshot.number;
}

std::string SnapshotBuffer::After(int64_t number) const {
  std::vector<std::string_view> wanted;
  for (const Record& record : records_) {
    if (record.number > number) wanted.emplace_back(record.bytes);
  }
  return EncodeCapture(id_, wanted);
}

std::string SnapshotBuffer::Contents() const {
  const std::lock_guard lock(mutex_);
  return After(0);
}

std::string SnapshotBuffer::Pull(const Origin& last) {
  const int64_t held = last.capture == id_ ? last.number : 0;
  const std::lock_guard lock(mutex_);
  state_.pulled = std::max(state_.pulled, held);
  return After(held);
}

}  // namespace mlbpf
