#include <unistd.h>

#include "absl/strings/str_cat.h"
#include "base/printable.h"
#include "cli/commands.h"
#include "cli/report_flags.h"
#include "cli/source.h"
#include "report/history_text.h"
#include "report/json.h"

namespace mlbpf {
namespace {

class HistoryCommand : public Command {
 public:
  void AddFlags(Flags& flags) override {
    AddSourceFlags(flags, &source_);
    AddJsonFlag(flags, &report_);
  }

  absl::StatusOr<int> Run() override {
    RETURN_IF_ERROR(CheckReportFlags(report_, STDOUT_FILENO));
    ASSIGN_OR_RETURN(Source source, Source::Open(source_));
    RETURN_IF_ERROR(CheckIsNotHistory(report_.json_path, source.path()));
    ASSIGN_OR_RETURN(const std::vector<SnapshotSummary> snapshots, source.List());
    ASSIGN_OR_RETURN(const Snapshot last, source.LoadNumber(snapshots.back().number));
    std::string text = RenderHistory(snapshots) + RenderWhatGrows(last);
    if (snapshots.size() > 1) {
      absl::StrAppend(&text, "\nSee which sites changed with: mlbpf diff ",
                      ShellWord(source.Spelling(snapshots.front().number)), " ",
                      ShellWord(source.Spelling(last.number)), source.extra_flags(), "\n");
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
