#include "cli/snapshot_source.h"

#include <unistd.h>

#include <filesystem>

#include "absl/strings/str_cat.h"
#include "base/printable.h"
#include "cli/importer.h"
#include "store/when.h"

namespace mlbpf {
namespace {

bool Exists(const std::string& path) { return access(path.c_str(), F_OK) == 0; }

struct FileAndWhen {
  std::string path;  // Empty for the service.
  std::string when = "last";
};

std::string NameFlagsOf(const BoardFlags& board) {
  std::string flags = board.sysroot.empty() ? "" : " --sysroot " + ShellWord(board.sysroot);
  for (const std::string& dir : board.symbols.debug_dirs) flags += " --debug-dir " + ShellWord(dir);
  return flags;
}

FileAndWhen ParseSource(const std::string& text) {
  // A file or its directory may have an @ in its name, as systemd's units do.
  const size_t at = text.rfind('@');
  if (at == std::string::npos || Exists(text)) return {text};
  return {text.substr(0, at), text.substr(at + 1)};
}

}  // namespace

void AddSourceFlags(Flags& flags, SourceFlags* source, int least, int most) {
  const auto add = [source](const std::string& text) {
    source->sources.push_back(text);
    return absl::OkStatus();
  };
  flags.Arguments("SOURCE",
                  "FILE, FILE@WHEN, or @WHEN for the service. WHEN is first, "
                  "last, a number, a name or an age such as -1h",
                  least, most, add);
  flags.Integer("--pid", "Only this process; 0 is the kernel's heap", 0, INT32_MAX, &source->pid);
  AddConnectFlags(flags, &source->connect);
  AddBoardFlags(flags, &source->board);
}

absl::StatusOr<SnapshotSource> SnapshotSource::OfFile(const std::string& path) {
  ASSIGN_OR_RETURN(HistoryReader history, HistoryReader::Open(path));
  return SnapshotSource(path, std::move(history));
}

absl::StatusOr<SnapshotSource> SnapshotSource::OfService(const ConnectFlags& connect) {
  ServiceClient service = ClientOf(connect);
  const absl::StatusOr<std::string> path = service.HistoryPath();
  if (absl::IsUnavailable(path.status()) && connect.address.empty()) {
    if (!Exists(kDefaultHistory)) {
      return WithHint(WithContext(path.status(), "no history was named"),
                      "Name a file that mlbpf made with -o FILE, or start the service.");
    }
    PrintNote(absl::StrCat("the service is not running, so this comes from ", kDefaultHistory));
    return OfFile(kDefaultHistory);
  }
  RETURN_IF_ERROR(path.status());
  SnapshotSource source(*path, std::move(service));
  source.extra_flags_ = connect.ToFlags();
  return source;
}

absl::StatusOr<SnapshotSource> SnapshotSource::OfCapture(CaptureContents capture,
                                                         const BoardFlags& board) {
  ASSIGN_OR_RETURN(const ScratchDir scratch, MakeScratchDir());
  const std::string history = *scratch + "/history.mlbpf";
  ASSIGN_OR_RETURN(const std::unique_ptr<Importer> importer,
                   Importer::Open(board, {}, history, {}));
  importer->KeepNumbers();
  RETURN_IF_ERROR(importer->Add(std::move(capture), [](const Snapshot&, bool) {}));
  ASSIGN_OR_RETURN(SnapshotSource source, OfFile(history));
  source.scratch_ = scratch;
  source.extra_flags_ = NameFlagsOf(board);
  return source;
}

absl::StatusOr<SnapshotSource> SnapshotSource::OfAny(const std::string& path,
                                                     const SourceFlags& flags) {
  const ServiceClient service = ClientOf(flags.connect);
  if (path.empty() ? !service.IsAgent() : !IsCaptureFile(path)) {
    ASSIGN_OR_RETURN(SnapshotSource source, path.empty() ? OfService(flags.connect) : OfFile(path));
    const std::string name_flags = NameFlagsOf(flags.board);
    if (name_flags.empty() && !flags.board.symbols.asks_debuginfod) return source;
    source.extra_flags_ += name_flags;
    const auto symbolizer =
        std::make_shared<BoardSymbolizer>(flags.board.symbols, flags.board.sysroot, PrintNote);
    source.namer_ = [symbolizer](std::span<const std::shared_ptr<Frame>> frames) {
      symbolizer->Name(frames);
    };
    return source;
  }
  ASSIGN_OR_RETURN(CaptureContents capture,
                   path.empty() ? PullCapture(service, {}) : ReadCaptureFile(path));
  ASSIGN_OR_RETURN(SnapshotSource source, OfCapture(std::move(capture), flags.board));
  source.is_agent_ = path.empty();
  source.path_ = path.empty() ? service.address() : path;
  if (path.empty()) source.extra_flags_ += flags.connect.ToFlags();
  return source;
}

absl::StatusOr<SnapshotSource> SnapshotSource::Open(const SourceFlags& flags, size_t index) {
  const FileAndWhen parts = ParseSource(index < flags.sources.size() ? flags.sources[index] : "");
  ASSIGN_OR_RETURN(SnapshotSource source, OfAny(parts.path, flags));
  source.pid_ = flags.pid;
  ASSIGN_OR_RETURN(const std::vector<SnapshotSummary> all,
                   std::visit([](auto& history) { return history.List(); }, source.history_));
  const absl::StatusOr<int64_t> number = ResolveWhen(parts.when, all);
  RETURN_IF_ERROR(WithContext(number.status(), source.path_));
  for (const SnapshotSummary& snapshot : all) {
    if (snapshot.number <= *number) source.snapshots_.push_back(snapshot);
    source.newest_ = snapshot.number;
    if (snapshot.has_blocks) source.newest_with_blocks_ = snapshot.number;
  }
  return source;
}

absl::StatusOr<Snapshot> SnapshotSource::Load(bool with_blocks) {
  ASSIGN_OR_RETURN(Snapshot snapshot, LoadNumber(number(), with_blocks));
  if (!pid_) return snapshot;
  if (snapshot.processes.empty()) {
    return absl::NotFoundError(
        absl::StrCat(ArgumentFor(number()), " has no process with pid ", *pid_));
  }
  // The user has named it now. Earlier programs of that pid have been replaced.
  snapshot.processes.back().chosen_by = ChosenBy::kUser;
  return snapshot;
}

absl::Status SnapshotSource::RequireBlocks() const {
  if (snapshots_.back().has_blocks) return absl::OkStatus();
  return WithHint(
      absl::FailedPreconditionError(ArgumentFor(number()) + " holds sites, but no single blocks"),
      newest_with_blocks_ ? "Try " + ShellWord(ArgumentFor(*newest_with_blocks_)) + ", which does."
                          : "Only the final snapshot of a trace and named ones hold them.");
}

absl::StatusOr<std::vector<SnapshotSummary>> SnapshotSource::List() {
  if (!pid_) return snapshots_;
  std::vector<SnapshotSummary> list;
  for (const SnapshotSummary& whole : snapshots_) {
    const absl::StatusOr<Snapshot> snapshot = LoadNumber(whole.number);
    if (absl::IsNotFound(snapshot.status())) continue;  // A running trace has just thinned it.
    RETURN_IF_ERROR(snapshot.status());
    if (snapshot->processes.empty()) continue;
    list.push_back(Summarize(*snapshot));
    list.back().final = whole.final;
    list.back().has_blocks = whole.has_blocks;
  }
  if (!list.empty()) return list;
  return absl::NotFoundError(absl::StrCat(path_, " has no process with pid ", *pid_));
}

absl::StatusOr<Snapshot> SnapshotSource::LoadNumber(int64_t number, bool with_blocks) {
  const auto load = [&](auto& history) { return history.Load(number, with_blocks, namer_); };
  ASSIGN_OR_RETURN(Snapshot snapshot, std::visit(load, history_));
  std::erase_if(snapshot.processes,
                [&](const Process& process) { return pid_ && process.key.pid != *pid_; });
  return snapshot;
}

std::string SnapshotSource::ArgumentFor(int64_t number) const {
  return absl::StrCat(is_service() || is_agent_ ? "" : path_, "@", number);
}

}  // namespace mlbpf
