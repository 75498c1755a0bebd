#include "analysis/diff.h"

#include <unistd.h>

#include <algorithm>
#include <filesystem>

#include "absl/strings/str_cat.h"
#include "analysis/inventories.h"
#include "cli/commands.h"
#include "cli/snapshot_source.h"
#include "outputs/report_flags.h"
#include "report/diff_text.h"
#include "report/json.h"
#include "report/stack_text.h"

namespace mlbpf {
namespace {

class DiffCommand : public Command {
 public:
  void AddFlags(Flags& flags) override {
    AddSourceFlags(flags, &source_, 2, 2);
    AddListFlags(flags, &report_);
    flags.Size("--max-growth", "Fail if a process's live bytes grew by more", &max_growth_);
    AddExitCodeFlag(flags, &report_);
  }

  absl::StatusOr<int> Run() override {
    RETURN_IF_ERROR(CheckReportFlags(report_, STDOUT_FILENO));
    ASSIGN_OR_RETURN(const Snapshot before, Load(0));
    ASSIGN_OR_RETURN(const Snapshot after, Load(1));
    const Diff diff = DiffSnapshots(before, after, histories());
    const auto json = [&] { return RenderJson(diff.change, report_.options); };
    RETURN_IF_ERROR(WriteOutputs(RenderDiff(diff, OptionsForReader(report_, STDOUT_FILENO)), json,
                                 report_, STDOUT_FILENO));
    return max_growth_ ? CheckGrowth(diff) : kExitClean;
  }

 private:
  absl::StatusOr<Snapshot> Load(size_t index) {
    ASSIGN_OR_RETURN(SnapshotSource source, SnapshotSource::Open(source_, index));
    RETURN_IF_ERROR(CheckIsNotHistory(report_.json_path, source.path()));
    paths_.push_back(source.path());
    return source.Load();
  }

  Histories histories() const {
    std::error_code missing;
    return paths_[0] == paths_[1] || std::filesystem::equivalent(paths_[0], paths_[1], missing)
               ? Histories::kOne
               : Histories::kTwo;
  }

  absl::StatusOr<int> CheckGrowth(const Diff& diff) const {
    bool any_traced = false;
    bool exceeded = false;
    int64_t untraced = 0;
    for (const Process& change : diff.change.processes) {
      const bool is_inspected = change.is_inspected() && WasWalked(change);
      if (change.coverage == Coverage::kCounters && !is_inspected) {
        ++untraced;
        continue;
      }
      any_traced = true;
      const int64_t growth = (is_inspected ? LiveIn(*change.inventory) : change.held()).bytes;
      if (growth <= *max_growth_) continue;
      exceeded = true;
      PrintNote(absl::StrCat(ProcessTitle(change), " grew by ", FormatCount(growth, "byte"),
                             ", and --max-growth is ", FormatCount(*max_growth_, "byte")));
    }
    const auto note_those = [&](int64_t count, const char* remark) {
      if (count > 0)
        PrintNote(absl::StrCat("--max-growth: ", FormatCount(count, "process"), remark));
    };
    note_those(untraced, " not traced, and so not judged");
    note_those(std::ranges::count(diff.change.processes, Coverage::kSampled, &Process::coverage),
               " judged only by estimates");
    if (exceeded) return report_.exit.findings_status;
    if (!any_traced)
      return absl::FailedPreconditionError("--max-growth has no traced process to judge");
    if (diff.before.dropped_events + diff.after.dropped_events > 0) {
      return WithHint(
          absl::FailedPreconditionError("--max-growth cannot pass: events were dropped"),
          "Judge one process whose counts are whole with --pid.");
    }
    return kExitClean;
  }

  SourceFlags source_;
  ReportFlags report_;
  std::optional<int64_t> max_growth_;
  std::vector<std::string> paths_;
};

}  // namespace

std::unique_ptr<Command> MakeDiffCommand() { return std::make_unique<DiffCommand>(); }

}  // namespace mlbpf
