#include "cli/source.h"

#include <unistd.h>

#include <filesystem>

#include "absl/strings/str_cat.h"
#include "report/printable.h"
#include "store/when.h"

namespace mlbpf {
namespace {

constexpr char kServiceHistory[] = "/var/lib/mlbpf/history.mlbpf";

bool Exists(const std::string& path) { return access(path.c_str(), F_OK) == 0; }

struct FileAndWhen {
  std::string path;
  std::string when = "last";
};

absl::StatusOr<FileAndWhen> ParseSource(const std::string& text) {
  FileAndWhen source{text};
  // A file or its directory may have an @ in its name, as systemd's units do.
  const size_t at = text.rfind('@');
  if (at != std::string::npos && !Exists(text)) source = {text.substr(0, at), text.substr(at + 1)};
  if (!source.path.empty()) return source;
  source.path = kServiceHistory;
  if (Exists(source.path)) return source;
  return WithHint(
      absl::NotFoundError(absl::StrCat("no history was named, and there is no ", kServiceHistory)),
      "Name a file that a capture made with -o FILE.");
}

}  // namespace

void AddSourceFlags(Flags& flags, SourceFlags* source, int least, int most) {
  const auto add = [source](const std::string& text) {
    source->sources.push_back(text);
    return absl::OkStatus();
  };
  flags.Arguments("SOURCE",
                  "FILE or FILE@WHEN. WHEN is first, last, a number, a name or an age such as -1h",
                  least, most, add);
  flags.Integer("--pid", "Only this process", 1, INT32_MAX, &source->pid);
}

absl::StatusOr<Source> Source::Open(const SourceFlags& flags, size_t index) {
  ASSIGN_OR_RETURN(const FileAndWhen parts,
                   ParseSource(index < flags.sources.size() ? flags.sources[index] : ""));
  ASSIGN_OR_RETURN(HistoryReader history, HistoryReader::Open(parts.path));
  ASSIGN_OR_RETURN(const std::vector<SnapshotSummary> all, history.List());
  const absl::StatusOr<int64_t> number = ResolveWhen(parts.when, all);
  RETURN_IF_ERROR(WithContext(number.status(), parts.path));
  Source source(parts.path, flags.pid, std::move(history));
  for (const SnapshotSummary& snapshot : all) {
    if (snapshot.number <= *number) source.snapshots_.push_back(snapshot);
    if (snapshot.has_blocks) source.newest_with_blocks_ = snapshot.number;
  }
  return source;
}

absl::StatusOr<Snapshot> Source::Load(bool with_blocks) {
  ASSIGN_OR_RETURN(Snapshot snapshot, LoadNumber(number(), with_blocks));
  if (!pid_ || !snapshot.processes.empty()) return snapshot;
  return absl::NotFoundError(absl::StrCat(Spelling(number()), " has no process with pid ", *pid_));
}

absl::Status Source::RequireBlocks() const {
  if (snapshots_.back().has_blocks) return absl::OkStatus();
  return WithHint(
      absl::FailedPreconditionError(Spelling(number()) + " holds sites, but no single blocks"),
      newest_with_blocks_ ? "Try " + ShellWord(Spelling(*newest_with_blocks_)) + ", which does."
                          : "Only the final snapshot of a capture and named ones hold them.");
}

absl::StatusOr<std::vector<SnapshotSummary>> Source::List() {
  if (!pid_) return snapshots_;
  std::vector<SnapshotSummary> list;
  for (const SnapshotSummary& whole : snapshots_) {
    const absl::StatusOr<Snapshot> snapshot = LoadNumber(whole.number);
    if (absl::IsNotFound(snapshot.status())) continue;  // A running capture has just thinned it.
    RETURN_IF_ERROR(snapshot.status());
    if (snapshot->processes.empty()) continue;
    list.push_back(Summarize(*snapshot));
    list.back().final = whole.final;
    list.back().has_blocks = whole.has_blocks;
  }
  if (!list.empty()) return list;
  return absl::NotFoundError(absl::StrCat(path_, " has no process with pid ", *pid_));
}

absl::StatusOr<Snapshot> Source::LoadNumber(int64_t number, bool with_blocks) {
  ASSIGN_OR_RETURN(Snapshot snapshot, history_.Load(number, with_blocks));
  std::erase_if(snapshot.processes,
                [&](const Process& process) { return pid_ && process.key.pid != *pid_; });
  return snapshot;
}

std::string Source::Spelling(int64_t number) const { return absl::StrCat(path_, "@", number); }

absl::Status CheckIsNotHistory(const std::string& output, const std::string& history) {
  std::error_code missing;
  if (!std::filesystem::equivalent(output, history, missing)) return absl::OkStatus();
  return WithHint(absl::InvalidArgumentError("writing to " + output + " would destroy the history"),
                  "Give the output another name.");
}

}  // namespace mlbpf
