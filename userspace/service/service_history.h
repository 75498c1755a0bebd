// The service's history file. Only its readers may see it, and one that is damaged is set aside
// under another name, so that neither the old snapshots nor the service are lost.
#pragma once

#include <functional>
#include <memory>
#include <string>

#include "outputs/history_sink.h"
#include "service/access.h"
#include "store/history_writer.h"

namespace mlbpf {

class ServiceHistory : public SnapshotSink {
 public:
  struct Options {
    std::string path;
    int64_t keep = 0;
    Readers readers;
    std::function<void(const std::string& message)> on_set_aside;
  };

  // A history of a newer format, or another program's file, is refused and left as it is.
  static absl::StatusOr<ServiceHistory> Open(Options options);

  // As those of HistoryWriter.
  absl::Status CheckName(const std::string& name) override;
  absl::StatusOr<HistoryWriter::Stored> Append(const Snapshot& snapshot, bool final);

  void SetKeep(int64_t keep);
  absl::Status SetReaders(Readers readers);

  void Take(Delivery& delivery) override;

 private:
  explicit ServiceHistory(Options options) : options_(std::move(options)) {}

  absl::Status EnsureOpen();
  absl::Status OpenWriter();
  absl::Status SetAside(const absl::Status& damage);

  Options options_;
  std::unique_ptr<HistoryWriter> writer_;  // Null after a failure to open it again.
  bool over_bound_ = false;
};

}  // namespace mlbpf
