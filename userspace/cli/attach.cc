#include <unistd.h>

#include <optional>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "app/policy_flags.h"
#include "app/target_flags.h"
#include "cli/commands.h"
#include "cli/reporting_run.h"
#include "collector/attacher.h"
#include "collector/monitor_policy.h"
#include "collector/system_monitor.h"
#include "heaps/resource_heap.h"
#include "proc/host.h"

namespace mlbpf {
namespace {

class AttachCommand : public Command {
  void AddFlags(Flags& flags) override {
    AddSelectionFlags(flags, &selection_);
    AddTraceFlags(flags, &flags_);
    AddBudgetFlag(flags, &policy_);
    AddWatchSiteFlag(flags, &flags_.collector.probes);
  }

  absl::StatusOr<int> Run() override {
    RETURN_IF_ERROR(CheckSelection(selection_));
    JoinHostCgroups();
    if (policy_) return RunWithinBudget();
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

  absl::StatusOr<int> RunWithinBudget() {
    if (flags_.exact || !flags_.collector.probes.watched_site.empty()) {
      return absl::InvalidArgumentError(
          "--budget does not go with --exact or --watch-site, which need every call");
    }
    SystemMonitor::Prepare(flags_.collector);
    ASSIGN_OR_RETURN(const std::unique_ptr<ReportingRun> run,
                     ReportingRun::Start(flags_, STDOUT_FILENO));
    ASSIGN_OR_RETURN(const std::unique_ptr<SystemMonitor> monitor,
                     SystemMonitor::StartOn(run->runner().collector(), *policy_, selection_));
    PrintNote(
        absl::StrFormat("Tracing within a budget of %g%%. Ctrl-C stops.", 100 * policy_->budget));
    return run->Report(run->Run(*monitor));
  }

  TraceFlags flags_;
  Selection selection_;
  std::optional<MonitorPolicy> policy_;
};

}  // namespace

std::unique_ptr<Command> MakeAttachCommand() { return std::make_unique<AttachCommand>(); }

}  // namespace mlbpf
