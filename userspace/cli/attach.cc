#include <unistd.h>

#include "absl/strings/str_cat.h"
#include "app/target_flags.h"
#include "cli/commands.h"
#include "cli/reporting_run.h"
#include "collector/attacher.h"
#include "heaps/resource_heap.h"

namespace mlbpf {
namespace {

class AttachCommand : public Command {
  void AddFlags(Flags& flags) override {
    AddSelectionFlags(flags, &selection_);
    AddTraceFlags(flags, &flags_);
    AddWatchSiteFlag(flags, &flags_.collector.probes);
  }

  absl::StatusOr<int> Run() override {
    RETURN_IF_ERROR(CheckSelection(selection_));
    flags_.collector.inspects = true;
    ASSIGN_OR_RETURN(const std::unique_ptr<ReportingRun> run,
                     ReportingRun::Start(flags_, STDOUT_FILENO));
    Collector& collector = run->runner().collector();
    ASSIGN_OR_RETURN(const std::unique_ptr<Attacher> attacher,
                     Attacher::Start(collector, selection_));
    if (attacher->count() == 0) {
      PrintNote("Tracing starts when a process has " + selection_.Describe() + ". Ctrl-C stops.");
    } else {
      // Counters alone can still show growth, but only over time.
      if (attacher->SeesNothing() && !flags_.schedule.interval) {
        return run->Report(collector.Finish());
      }
      RETURN_IF_ERROR(CheckResourcesWereFound(collector.context().engine));
      PrintNote(absl::StrCat("Tracing ", attacher->count(),
                             attacher->count() == 1 ? " process" : " processes",
                             ". Ctrl-C stops."));
    }
    attacher->OnMatch([](pid_t pid) { PrintNote(absl::StrCat("Tracing pid ", pid, ".")); });
    return run->Report(run->Run(*attacher));
  }

  TraceFlags flags_;
  Selection selection_;
};

}  // namespace

std::unique_ptr<Command> MakeAttachCommand() { return std::make_unique<AttachCommand>(); }

}  // namespace mlbpf
