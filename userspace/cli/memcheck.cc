// mlbpf-memcheck: `run`, with valgrind's command line, output and exit statuses.
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <map>

#include "absl/strings/str_cat.h"
#include "app/command.h"
#include "app/runner.h"
#include "base/clock.h"
#include "cli/commands.h"
#include "cli/launch_checker.h"
#include "collector/exec_calls.h"
#include "collector/launcher.h"
#include "heaps/heap.h"
#include "memcheck/log_files.h"
#include "memcheck/options.h"
#include "memcheck/output.h"
#include "memcheck/records.h"
#include "outputs/leak_flags.h"
#include "proc/identity.h"
#include "proc/process_dir.h"
#include "proc/stat_file.h"

namespace mlbpf {
namespace {

constexpr int kExitOfValgrindsRefusal = 1;
constexpr char kNotChecked[] =
    "mlbpf does not check for uninitialised values, nor for most bad reads and writes.";
// valgrind ends with its command. Children that are ending too get this long.
constexpr absl::Duration kTimeForChildren = absl::Seconds(1);

bool AnyMatches(const std::vector<std::string>& patterns, const std::string& text) {
  return std::ranges::any_of(
      patterns, [&](const std::string& pattern) { return MatchesWildcards(pattern, text); });
}

// A long suite uses a pid more than once, so the time of its start is part of this.
using ProcessId = std::pair<pid_t, uint64_t>;

ProcessId IdOf(pid_t pid) {
  return {pid, ReadStatFile(ProcessDir(pid)).value_or(StatFile()).StartNanos()};
}

class MemcheckRun {
 public:
  explicit MemcheckRun(MemcheckOptions options) : options_(std::move(options)) {}

  // The result is an exit status, or the negated signal by which mlbpf is to die.
  absl::StatusOr<int> Run() {
    LaunchOptions launch = {.command = options_.command};
    if (options_.user) {
      ASSIGN_OR_RETURN(launch.account, FindAccount(*options_.user));
    }
    launch.choose = [this](pid_t pid) { return Choose(pid); };
    launch.on_exit = [this](pid_t pid, pid_t thread, int status) { OnExit(pid, thread, status); };
    // Later, a descriptor that is not open could be one of mlbpf's own.
    if (options_.log.pattern.empty()) RETURN_IF_ERROR(AsRefusal(log_.Write(0, "")));
    if (options_.writes_xml && options_.xml.pattern.empty())
      RETURN_IF_ERROR(AsRefusal(xml_.Write(0, "")));
    ASSIGN_OR_RETURN(OwnProcess self, OwnProcess::Prepare());
    Runner runner(std::move(self));
    RETURN_IF_ERROR(checker_.Start(runner, CollectorOptionsFor(), {}));
    ASSIGN_OR_RETURN(const std::unique_ptr<Launcher> launcher,
                     Launcher::Start(runner.self(), checker_.listener(), std::move(launch)));
    command_ = launcher->command_pid();
    command_id_ = IdOf(command_);
    if (const absl::Status begun = BeginOutput(); !begun.ok()) {
      kill(command_, SIGKILL);
      return AsRefusal(begun);
    }
    const Snapshot snapshot = Follow(runner, *launcher);
    if (const absl::Status error = launcher->StartError(); !error.ok()) {
      PrintError(error);
      return *launcher->command_status();
    }
    const std::vector<ProcessRecords> records = RecordsOf(snapshot);
    const absl::Status written = options_.writes_xml ? WriteXml(records) : WriteText(records);
    if (!written.ok()) PrintError(written);
    return StatusOf(*launcher, records, written.ok() && snapshot.failure.empty());
  }

 private:
  static absl::Status AsRefusal(const absl::Status& status) {
    return status.ok() ? status : absl::InvalidArgumentError(status.message());
  }

  CollectorOptions CollectorOptionsFor() {
    // The C library's own blocks are known by frames that may lie this deep.
    constexpr int kLeastDepth = 32;
    CollectorOptions options;
    options.probes.depth = std::clamp(options_.callers, kLeastDepth, kMaxStackDepth);
    if (options_.callers > kMaxStackDepth)
      options_.warnings.push_back(absl::StrCat("A stack has at most ", kMaxStackDepth, " frames."));
    options.probes.checks_overflows = options_.checks_overflows;
    options.on_warning = [this](const std::string& text) {
      facts_[command_id_].notes.push_back(text);
    };
    options.keep_blocks = options_.descriptors != MemcheckOptions::Descriptors::kNo;
    if (options.keep_blocks) EnableHeap(kFdHeap, options.probes);
    return options;
  }

  ExecPolicy Choose(pid_t pid) {
    const bool is_first = !std::exchange(has_started_, true);
    const std::string program = ExecutedPath(pid);
    const std::vector<std::string> arguments = ArgumentsOf(pid);
    const auto is_skipped = [&](const std::string& word) {
      return &word != arguments.data() && AnyMatches(options_.skipped_arguments, word);
    };
    ProcessFacts& facts = facts_[IdOf(pid)];
    if (!is_first && (!options_.traces_children || AnyMatches(options_.skipped_programs, program) ||
                      std::ranges::any_of(arguments, is_skipped))) {
      // A wrapper script would otherwise pass for a clean test.
      if (pid == command_ && !options_.traces_children) {
        facts.notes.push_back("It went on to run " + program +
                              ", which only --trace-children=yes checks.");
      }
      return ExecPolicy::kRelease;
    }
    facts.parent = ParentOf(pid);
    facts.arguments = arguments;
    facts.is_fork = false;
    return ExecPolicy::kJudge;
  }

  void OnExit(pid_t pid, pid_t thread, int wait_status) {
    ProcessFacts& facts = facts_[IdOf(pid)];
    facts.fatal_signal = WIFSIGNALED(wait_status) ? WTERMSIG(wait_status) : 0;
    if (facts.is_fork) {
      facts.parent = ParentOf(pid);
      facts.arguments = ArgumentsOf(thread);
    }
    if (options_.descriptors == MemcheckOptions::Descriptors::kNo) return;
    const ProcessDir directory(thread);
    for (const int fd : directory.List("fd").value_or(std::vector<int>()))
      facts.descriptors[fd] = directory.ReadLink(absl::StrCat("fd/", fd)).value_or("");
  }

  // Whoever signals valgrind means its command, which runs in the same process.
  static Snapshot Follow(Runner& runner, Launcher& launcher) {
    Runner::Hooks& hooks = runner.hooks();
    hooks.takes_signal = [&](int signal) {
      if (signal != SIGCHLD) launcher.Forward(signal);
      return true;
    };
    absl::Duration end = absl::InfiniteDuration();
    hooks.must_end = [&] {
      if (launcher.command_status()) end = std::min(end, Uptime() + kTimeForChildren);
      return Uptime() >= end;
    };
    return runner.Run(launcher, {});
  }

  std::vector<std::string> Preamble() const {
    std::vector<std::string> lines = {"mlbpf-memcheck " MLBPF_VERSION ", a memory leak detector",
                                      kNotChecked};
    if (const int skipped = options_.suppressions.skipped(); skipped != 0)
      lines.push_back("It has " + SkippedRules(skipped) + ".");
    return lines;
  }

  // Even -q must not hide that less is done than was asked for.
  std::vector<std::string> Warnings() const {
    std::vector<std::string> lines = options_.warnings;
    if (options_.writes_xml && options_.descriptors != MemcheckOptions::Descriptors::kNo)
      lines.emplace_back("The XML has no descriptors, so --track-fds has no effect.");
    if (checker_.has_probes()) return lines;
    lines.insert(lines.end(), {kWithoutBpf, kHowToGetBpf});
    if (options_.shown_kinds.contains(Verdict::kReachable) ||
        options_.error_kinds.contains(Verdict::kReachable)) {
      lines.emplace_back("Reachable blocks are only summed up, since some are the C library's.");
    }
    if (options_.generates_suppressions) lines.emplace_back("--gen-suppressions needs stacks.");
    return lines;
  }

  bool is_quiet() const { return options_.verbosity < 1 || options_.writes_xml; }

  absl::Status BeginOutput() {
    std::vector<std::string> lines = is_quiet() ? std::vector<std::string>() : Preamble();
    std::ranges::copy(Warnings(), std::back_inserter(lines));
    if (!is_quiet()) lines.insert(lines.end(), {CommandLine(options_.command), ""});
    RETURN_IF_ERROR(log_.Write(command_, LogLines(command_, lines)));
    return options_.writes_xml ? xml_.Write(command_, "") : absl::OkStatus();
  }

  // The command comes last, as it ends last.
  std::vector<ProcessRecords> RecordsOf(const Snapshot& snapshot) {
    std::vector<ProcessId> order;
    std::map<ProcessId, std::vector<const Process*>> programs;
    for (const Process& process : snapshot.processes) {
      const bool is_command = process.key.pid == command_ &&
                              process.start_ns <= std::max<uint64_t>(command_id_.second, 1);
      const ProcessId id = is_command ? command_id_ : ProcessId(process.key.pid, process.start_ns);
      if (!programs.contains(id) && !is_command) order.push_back(id);
      programs[id].push_back(&process);
    }
    order.push_back(command_id_);
    std::vector<ProcessRecords> all;
    for (const ProcessId& id : order) {
      ProcessRecords records = MakeRecords(id.first, programs[id], facts_[id], options_);
      if (id == command_id_ || records.in_use || !records.errors.empty() || !records.notes.empty())
        all.push_back(std::move(records));
    }
    return all;
  }

  bool IsSilent(const ProcessRecords& records) const {
    return options_.silences_forks && records.facts.is_fork && records.pid != command_;
  }

  absl::Status WriteText(const std::vector<ProcessRecords>& all) {
    absl::Status status;
    bool has_named_limits = !is_quiet();
    for (const ProcessRecords& records : all) {
      if (IsSilent(records)) continue;
      std::vector<std::string> lines;
      const std::string text = RenderMemcheckText(records, options_);
      if (!text.empty() && !std::exchange(has_named_limits, true)) lines.emplace_back(kNotChecked);
      if (!is_quiet() && !records.facts.is_fork && records.facts.arguments != options_.command)
        lines.push_back(CommandLine(records.facts.arguments));
      status.Update(log_.Write(records.pid, LogLines(records.pid, lines) + text));
    }
    return status;
  }

  absl::Status WriteXml(const std::vector<ProcessRecords>& all) {
    absl::Status status;
    std::map<std::string, std::vector<const ProcessRecords*>> files;
    for (const ProcessRecords& records : all) {
      if (IsSilent(records)) continue;
      files[xml_.PathFor(records.pid).value_or("")].push_back(&records);
      if (!records.notes.empty())
        status.Update(log_.Write(records.pid, LogLines(records.pid, records.notes)));
    }
    std::vector<std::string> preamble = Preamble();
    std::ranges::copy(Warnings(), std::back_inserter(preamble));
    for (const auto& [path, processes] : files) {
      status.Update(
          xml_.Write(processes.back()->pid,
                     RenderMemcheckXml(processes, preamble, Uptime() - start_, options_)));
    }
    return status;
  }

  // Under valgrind a child with errors exits with that status itself. mlbpf changes nothing in a
  // target, so such a child fails the whole run.
  int StatusOf(const Launcher& launcher, const std::vector<ProcessRecords>& all,
               bool is_whole) const {
    const auto has_errors = [&](const ProcessRecords& records) {
      return records.error_count > 0 && !IsSilent(records);
    };
    const int signal = launcher.fatal_signal();
    if (options_.error_status != 0 && std::ranges::any_of(all, has_errors) &&
        (signal == 0 || all.back().was_aborted_by_allocator)) {
      return options_.error_status;
    }
    if (signal != 0) return -signal;
    if (const int status = launcher.command_status().value_or(0); status != 0) return status;
    return is_whole && std::ranges::none_of(all, &ProcessRecords::has_failed) ? kExitClean
                                                                              : kExitFailure;
  }

  MemcheckOptions options_;
  LogFiles log_{options_.log};
  LogFiles xml_{options_.xml};
  LaunchChecker checker_;
  const absl::Duration start_ = Uptime();
  pid_t command_ = 0;
  ProcessId command_id_;
  bool has_started_ = false;
  std::map<ProcessId, ProcessFacts> facts_;
};

absl::StatusOr<int> ReadOptionsAndRun(const std::vector<std::string>& arguments) {
  absl::StatusOr<MemcheckOptions> options = ReadMemcheckOptions(arguments);
  if (!options.ok()) {
    const std::string hint = HintOf(options.status());
    return WithHint(absl::InvalidArgumentError(options.status().message()),
                    hint.empty() ? "See the options with: mlbpf-memcheck --help" : hint);
  }
  if (!options->wants_help && !options->wants_version)
    return MemcheckRun(*std::move(options)).Run();
  RETURN_IF_ERROR(WriteAll(
      STDOUT_FILENO, options->wants_help ? MemcheckHelp() : "mlbpf-memcheck " MLBPF_VERSION "\n"));
  return kExitClean;
}

// A core of mlbpf's would take the place of the command's.
void DieBy(int signal) {
  prctl(PR_SET_DUMPABLE, 0);
  std::signal(signal, SIG_DFL);
  sigset_t none;
  sigemptyset(&none);
  sigprocmask(SIG_SETMASK, &none, nullptr);
  raise(signal);
}

}  // namespace

int RunMemcheck(const std::vector<std::string>& arguments) {
  const absl::StatusOr<int> status = ReadOptionsAndRun(arguments);
  if (!status.ok()) {
    PrintError(status.status());
    return absl::IsInvalidArgument(status.status()) ? kExitOfValgrindsRefusal : kExitFailure;
  }
  if (*status >= 0) return *status;
  DieBy(-*status);
  return 128 - *status;
}

}  // namespace mlbpf
