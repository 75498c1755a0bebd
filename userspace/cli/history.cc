#include <unistd.h>

#include "absl/strings/str_cat.h"
#include "base/printable.h"
#include "cli/commands.h"
#include "cli/snapshot_source.h"
#include "outputs/report_flags.h"
#include "report/history_text.h"
#include "report/json.h"

namespace mlbpf {
namespace {

absl::StatusOr<uint64_t> TraceOf(SnapshotSource& source, const SnapshotSummary& summary) {
  ASSIGN_OR_RETURN(const Snapshot snapshot, source.LoadNumber(summary.number));
  return snapshot.trace_id;
}

// Adds the snapshots with which a new trace begins. A trace's snapshots lie side by side, so
// few have to be read.
absl::Status FindRestarts(SnapshotSource& source, std::span<const SnapshotSummary> snapshots,
                          uint64_t first_trace, uint64_t last_trace, std::set<int64_t>& restarts) {
  if (first_trace == last_trace) return absl::OkStatus();
  if (snapshots.size() == 2) {
    restarts.insert(snapshots.back().number);
    return absl::OkStatus();
  }
  const size_t middle = snapshots.size() / 2;
  ASSIGN_OR_RETURN(const uint64_t trace, TraceOf(source, snapshots[middle]));
  RETURN_IF_ERROR(FindRestarts(source, snapshots.first(middle + 1), first_trace, trace, restarts));
  return FindRestarts(source, snapshots.subspan(middle), trace, last_trace, restarts);
}

class HistoryCommand : public Command {
 public:
  void AddFlags(Flags& flags) override {
    AddSourceFlags(flags, &source_);
    AddJsonFlag(flags, &report_);
  }

  absl::StatusOr<int> Run() override {
    RETURN_IF_ERROR(CheckReportFlags(report_, STDOUT_FILENO));
    ASSIGN_OR_RETURN(SnapshotSource source, SnapshotSource::Open(source_));
    RETURN_IF_ERROR(CheckIsNotHistory(report_.json_path, source.path()));
    ASSIGN_OR_RETURN(const std::vector<SnapshotSummary> snapshots, source.List());
    ASSIGN_OR_RETURN(const Snapshot last, source.LoadNumber(snapshots.back().number));
    // A snapshot that is damaged, or that was thinned out just now, must not cost the whole list.
    std::set<int64_t> restarts;
    FindRestarts(source, snapshots, TraceOf(source, snapshots.front()).value_or(last.trace_id),
                 last.trace_id, restarts)
        .IgnoreError();
    // Release 0.1.0 stored no trace ids. The ends of two runs can be compared.
    for (size_t i = 1; i < snapshots.size(); ++i) {
      if (!snapshots[i - 1].final) continue;
      restarts.insert(snapshots[i].number);
      if (snapshots[i].final) restarts.erase(snapshots[i].number);
    }
    std::string text = RenderHistory(snapshots, restarts) + RenderWhatGrows(last);
    if (snapshots.size() > 1) {
      absl::StrAppend(&text, "\nSee which sites changed with: mlbpf diff ",
                      ShellWord(source.ArgumentFor(snapshots.front().number)), " ",
                      ShellWord(source.ArgumentFor(last.number)), source.extra_flags(), "\n");
    }
    RETURN_IF_ERROR(WriteOutputs(
        text, [&] { return RenderHistoryJson(snapshots); }, report_, STDOUT_FILENO));
    return kExitClean;
  }

 private:
  SourceFlags source_;
  ReportFlags report_;
};

}  // namespace

std::unique_ptr<Command> MakeHistoryCommand() { return std::make_unique<HistoryCommand>(); }

}  // namespace mlbpf
