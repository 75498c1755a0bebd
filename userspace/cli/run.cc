#include <unistd.h>

#include <algorithm>

#include "app/target_flags.h"
#include "cli/commands.h"
#include "cli/launch_checker.h"
#include "cli/program_rules.h"
#include "cli/reporting_run.h"

namespace mlbpf {
namespace {

// The first option that a walk of the heap cannot honour, or an empty text.
std::string OptionThatNeedsProbes(const TraceFlags& flags) {
  const ProbeOptions& probes = flags.collector.probes;
  const ReportFlags& report = flags.outputs.report;
  const auto fails_on = [&](FailOn what) { return report.exit.fail_on.contains(what); };
  const std::pair<bool, const char*> options[] = {
      {flags.exact, "--exact"},
      {flags.no_scan, "--no-scan"},
      {flags.generate_suppressions, "--gen-suppressions"},
      {flags.collector.explain, "--why"},
      {flags.collector.never_walks, "--no-inspect"},
      {flags.collector.keep_freed, "--keep-freed"},
      {!probes.heaps.empty() || !probes.machine_heaps.empty() || probes.faults != Faults::kNone,
       "--heap or --resource"},
      {probes.checks_overflows, "--check or --watch-site"},
      {probes.min_size != 0 || probes.max_size != UINT64_MAX, "--min-size or --max-size"},
      {!probes.object.empty() || !probes.symbols_prefix.empty(), "--obj or --symbols-prefix"},
      {probes.link_method || probes.return_trampolines, "--uprobes or --returns"},
      {report.needs_blocks() || report.options.layout, "--show-allocs, --older or --layout"},
      {fails_on(FailOn::kUnchecked) || fails_on(FailOn::kGrowing),
       "--fail-on unchecked or growing"}};
  const auto* given = std::ranges::find(options, true, &std::pair<bool, const char*>::first);
  return given == std::end(options) ? "" : given->second;
}

class RunCommand : public Command {
  void AddFlags(Flags& flags) override {
    AddTraceFlags(flags, &flags_);
    AddWatchSiteFlag(flags, &flags_.collector.probes);
    AddCiFlags(flags, &flags_.outputs.report);
    rules_.AddFlags(flags);
    flags.Option("--user", "USER", "Run the command as this user, with its groups and its home",
                 [this](const std::string& user) -> absl::Status {
                   ASSIGN_OR_RETURN(launch_.account, FindAccount(user));
                   return absl::OkStatus();
                 });
    flags.Switch("--wait-for-client", "Start the command only once a client of --listen has come",
                 &wait_for_client_);
    flags.Rest("COMMAND", &launch_.command);
  }

  absl::StatusOr<int> Run() override {
    RETURN_IF_ERROR(CheckCommand(launch_.command));
    if (wait_for_client_ && flags_.listen.address.empty()) {
      return absl::InvalidArgumentError("--wait-for-client needs --listen");
    }
    LaunchChecker checker;
    const auto start = [&](Runner& runner, CollectorOptions options) {
      return checker.Start(runner, std::move(options), flags_.symbols,
                           OptionThatNeedsProbes(flags_));
    };
    ASSIGN_OR_RETURN(const std::unique_ptr<ReportingRun> run,
                     ReportingRun::Start(flags_, STDERR_FILENO, start));
    if (!checker.has_probes()) {
      PrintNote(kWithoutBpf);
      PrintNote(kHowToGetBpf);
    }
    if (wait_for_client_) RETURN_IF_ERROR(run->AwaitClient());
    launch_.choose = [this](pid_t pid) { return rules_.Choose(pid); };
    ASSIGN_OR_RETURN(const std::unique_ptr<Launcher> launcher,
                     Launcher::Start(run->runner().self(), checker.listener(), launch_));
    Snapshot snapshot = run->Run(*launcher);

    return StatusOfRun(*launcher, [&] {
      if (const absl::Status chosen = rules_.CheckAnyWasChosen(); !chosen.ok()) {
        snapshot.failure = std::string(chosen.message());
        PrintError(chosen);
      }
      return run->Report(std::move(snapshot));
    });
  }

  TraceFlags flags_;
  ProgramRules rules_;
  LaunchOptions launch_;
  bool wait_for_client_ = false;
};

}  // namespace

std::unique_ptr<Command> MakeRunCommand() { return std::make_unique<RunCommand>(); }

}  // namespace mlbpf
