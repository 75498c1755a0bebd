#include "cli/importer.h"

#include "absl/strings/str_cat.h"
#include "codec/snapshot_name.h"
#include "store/history_reader.h"

namespace mlbpf {

absl::StatusOr<CaptureContents> PullCapture(const ServiceClient& agent, const Origin& last) {
  const absl::StatusOr<std::string> bytes = agent.Pull(last);
  if (absl::IsNotFound(bytes.status())) {
    return WithHint(absl::FailedPreconditionError(agent.address() + " is not an agent"),
                    "A service keeps its own history. Read that with: mlbpf report --connect URL");
  }
  RETURN_IF_ERROR(bytes.status());
  absl::StatusOr<CaptureContents> capture = DecodeCapture(*bytes);
  RETURN_IF_ERROR(WithContext(capture.status(), agent.address()));
  return capture;
}

Importer::Importer(const BoardFlags& board, Suppressions rules, HistoryWriter history)
    : symbolizer_(board.symbols, board.sysroot, PrintNote),
      rules_(std::move(rules)),
      history_(std::move(history)) {}

absl::StatusOr<std::unique_ptr<Importer>> Importer::Open(const BoardFlags& board,
                                                         Suppressions rules,
                                                         const std::string& history,
                                                         std::optional<int64_t> keep) {
  ASSIGN_OR_RETURN(HistoryWriter writer, HistoryWriter::Open(history, keep));
  std::unique_ptr<Importer> importer(new Importer(board, std::move(rules), std::move(writer)));
  ASSIGN_OR_RETURN(HistoryReader reader, HistoryReader::Open(history));
  ASSIGN_OR_RETURN(const std::vector<SnapshotSummary> held, reader.List());
  if (held.empty()) return importer;
  ASSIGN_OR_RETURN(const Snapshot newest, reader.Load(held.back().number, /*with_blocks=*/false));
  importer->last_ = newest.origin.value_or(Origin());
  return importer;
}

absl::Status Importer::Add(CaptureContents capture, const Listener& saved) {
  for (auto& [snapshot, final, frames] : capture.snapshots) {
    const int64_t had = capture.id == last_.capture ? last_.number : 0;
    if (snapshot.number <= had) continue;
    snapshot.origin = {capture.id, snapshot.number, snapshot.number - had - 1};
    symbolizer_.Name(frames);
    for (Process& process : snapshot.processes) rules_.Apply(process);
    // An earlier run of the agent may have used the name.
    const std::string name = snapshot.name;
    for (int copy = 2;
         CheckSnapshotName(name).ok() && absl::IsInvalidArgument(history_.CheckName(snapshot.name));
         ++copy) {
      snapshot.name = absl::StrCat(name, "-", copy);
    }
    ASSIGN_OR_RETURN(const HistoryWriter::Stored stored, history_.Append(snapshot, final));
    last_ = *snapshot.origin;
    snapshot.number = stored.number;
    saved(snapshot, final);
  }
  return absl::OkStatus();
}

}  // namespace mlbpf
