// Keeps the agent's snapshots in its buffer, and a copy of that in the capture file of -o.
#pragma once

#include <string>
#include <utility>

#include "agent/snapshot_buffer.h"
#include "app/snapshot_sink.h"
#include "base/status.h"

namespace mlbpf {

class CaptureSink : public SnapshotSink {
 public:
  CaptureSink(size_t buffer_bytes, std::string path)
      : buffer_(buffer_bytes), path_(std::move(path)) {}

  // Makes the capture file, if there is to be one.
  absl::Status Open();
  absl::Status CheckName(const std::string& name) override { return buffer_.CheckName(name); }
  void Take(Delivery& delivery) override;

  SnapshotBuffer& buffer() { return buffer_; }
  // This is why the file lacks the latest snapshot.
  const absl::Status& written() const { return written_; }

 private:
  SnapshotBuffer buffer_;
  const std::string path_;
  absl::Status written_;
};

}  // namespace mlbpf
