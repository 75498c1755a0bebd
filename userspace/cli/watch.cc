#include <unistd.h>

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <utility>

#include "app/command.h"
#include "app/runner.h"
#include "app/target_flags.h"
#include "base/exit_status.h"
#include "base/fd.h"
#include "base/private_file.h"
#include "base/status.h"
#include "cli/commands.h"
#include "collector/options.h"
#include "collector/own_process.h"
#include "collector/write_watch.h"
#include "model/watched_writes.h"
#include "outputs/name_flags.h"
#include "outputs/report_flags.h"
#include "outputs/trace_flags.h"
#include "proc/identity.h"
#include "report/json.h"
#include "report/writes_text.h"
#include "symbolizer/names/symbolizer.h"

namespace mlbpf {
namespace {

class WatchCommand : public Command {
  void AddFlags(Flags& flags) override {
    flags.Arguments("PID", "The process", 1, 1, [this](const std::string& text) -> absl::Status {
      ASSIGN_OR_RETURN(request_.pid, Flags::ParseInteger(text, 1, INT32_MAX));
      return absl::OkStatus();
    });
    flags.Arguments("ADDRESS", "A number, or a variable with an offset, as in g_table+16", 1, 1,
                    [this](const std::string& text) {
                      request_.address = text;
                      return absl::OkStatus();
                    });
    flags.Choice<std::optional<int>>("--size", "Bytes to watch; the variable's by default",
                                     {{"1", 1}, {"2", 2}, {"4", 4}, {"8", 8}}, &request_.size);
    flags.Text("--when", "CONDITION",
               "Only writes of such values, as in 'value < 0 || value > 100'", &request_.condition);
    flags.Duration("--duration", "Stop after this long", &schedule_.duration);
    flags.Text("--json", "FILE", "Also write the writers as JSON; - is in place of the text",
               &json_path_);
    flags.Switch("--all", "Show every frame", &every_frame_);
    AddDepthFlag(flags, &options_.probes);
    AddDebugDirFlag(flags, &symbols_);
  }

  absl::StatusOr<int> Run() override {
    RETURN_IF_ERROR(CheckAttachable(request_.pid));
    RETURN_IF_ERROR(CheckReportFlags({.json_path = json_path_}, STDOUT_FILENO));
    ASSIGN_OR_RETURN(OwnProcess self, OwnProcess::Prepare());
    Runner runner(std::move(self));
    options_.scan = options_.probes.probes_heaps = false;
    options_.probes.watches_word = true;
    RETURN_IF_ERROR(StartCollector(runner, options_, symbols_));
    ASSIGN_OR_RETURN(const std::unique_ptr<WriteWatch> watch,
                     WriteWatch::Start(runner.collector(), request_));
    const WatchedWrites& watched = watch->result();
    const int text_fd = json_path_ == "-" ? STDERR_FILENO : STDOUT_FILENO;
    watch->OnWriter([&](const WritingStack& writer) {
      WriteAll(text_fd, RenderWriter(watched, writer, every_frame_)).IgnoreError();
    });
    PrintNote("Watching " + DescribeWord(watched) + ". Ctrl-C stops.");
    runner.Run(*watch, schedule_);

    if (watch->ended_by_exec()) PrintNote("It went on to run another program.");
    RETURN_IF_ERROR(WriteAll(text_fd, RenderWrites(watched)));
    if (!json_path_.empty()) {
      const std::string json = RenderWritesJson(watched);
      RETURN_IF_ERROR(json_path_ == "-" ? WriteAll(STDOUT_FILENO, json)
                                        : WritePrivateFile(json_path_, json));
    }
    if (!watched.condition.empty() && !watched.writers.empty()) return kExitFindings;
    return watched.dropped_events > 0 ? kExitFailure : kExitClean;
  }

  WriteWatchRequest request_;
  CollectorOptions options_;
  SymbolizerOptions symbols_;
  Schedule schedule_;
  std::string json_path_;
  bool every_frame_ = false;
};

}  // namespace

std::unique_ptr<Command> MakeWatchCommand() { return std::make_unique<WatchCommand>(); }

}  // namespace mlbpf
