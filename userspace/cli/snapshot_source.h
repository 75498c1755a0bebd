// A SOURCE names one snapshot of a history: FILE, FILE@WHEN, or @WHEN for the service's.
// What comes from an agent, or from its file, is first put into a history that lasts for the
// command.
#pragma once

#include <optional>
#include <string>
#include <variant>

#include "app/command.h"
#include "base/scratch_dir.h"
#include "cli/connect.h"
#include "codec/capture_file.h"
#include "outputs/name_flags.h"
#include "outputs/report_flags.h"
#include "store/history_reader.h"

namespace mlbpf {

struct SourceFlags {
  std::vector<std::string> sources;
  std::optional<int32_t> pid;
  ConnectFlags connect;
  BoardFlags board;
};

// --pid, --connect, and between `least` and `most` SOURCE arguments.
void AddSourceFlags(Flags& flags, SourceFlags* source, int least = 0, int most = 1);

class SnapshotSource {
 public:
  // Opens the argument at `index`.
  static absl::StatusOr<SnapshotSource> Open(const SourceFlags& flags, size_t index = 0);

  // The snapshot that it names, which must have the process of --pid.
  absl::StatusOr<Snapshot> Load(bool with_blocks = false);
  // Fails, naming the snapshots that hold single blocks, unless this one does.
  absl::Status RequireBlocks() const;

  // All up to the one that it names, which is the last. With --pid, those that have the process.
  absl::StatusOr<std::vector<SnapshotSummary>> List();
  // Any of those.
  absl::StatusOr<Snapshot> LoadNumber(int64_t number, bool with_blocks = false);

  // Of the history, also where the service reads it.
  const std::string& path() const { return path_; }
  // The file that can be read as a history, for as long as this lives.
  std::string history_file() const { return scratch_ ? *scratch_ + "/history.mlbpf" : path_; }
  // "FILE@NUMBER" or "@NUMBER", which keeps its meaning as the history grows.
  std::string ArgumentFor(int64_t number) const;
  // What a command needs beside that to ask the same service: " --connect PATH", or nothing.
  const std::string& extra_flags() const { return extra_flags_; }
  // It is null unless the user has said where to find names that a history lacks.
  const FrameNamer& namer() const { return namer_; }
  bool is_service() const { return std::holds_alternative<ServiceClient>(history_); }
  int64_t number() const { return snapshots_.back().number; }
  bool is_newest() const { return number() == newest_; }

 private:
  using History = std::variant<HistoryReader, ServiceClient>;

  SnapshotSource(std::string path, History history)
      : path_(std::move(path)), history_(std::move(history)) {}

  static absl::StatusOr<SnapshotSource> OfFile(const std::string& path);
  static absl::StatusOr<SnapshotSource> OfService(const ConnectFlags& connect);
  static absl::StatusOr<SnapshotSource> OfCapture(CaptureContents capture, const BoardFlags& board);
  static absl::StatusOr<SnapshotSource> OfAny(const std::string& path, const SourceFlags& flags);

  ScratchDir scratch_;
  bool is_agent_ = false;
  std::string path_;
  std::optional<int32_t> pid_;
  History history_;
  std::string extra_flags_;
  FrameNamer namer_;
  std::vector<SnapshotSummary> snapshots_;  // Never empty.
  int64_t newest_ = 0;
  std::optional<int64_t> newest_with_blocks_;
};

}  // namespace mlbpf
