#include <sys/types.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <functional>
#include <memory>
#include <numeric>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "absl/time/time.h"
#include "analysis/inventories.h"
#include "analysis/outcome.h"
#include "app/command.h"
#include "app/snapshot_sink.h"
#include "app/target_flags.h"
#include "base/fd.h"
#include "base/status.h"
#include "base/units.h"
#include "cli/commands.h"
#include "collector/inspector.h"
#include "collector/options.h"
#include "model/inventory.h"
#include "model/snapshot.h"
#include "outputs/history_sink.h"
#include "outputs/leak_flags.h"
#include "outputs/name_flags.h"
#include "outputs/output_flags.h"
#include "outputs/report_flags.h"
#include "outputs/report_printer.h"
#include "proc/host.h"
#include "proc/identity.h"
#include "proc/process_dir.h"
#include "proc/selection.h"
#include "report/inventory_text.h"
#include "report/options.h"
#include "report/stack_text.h"
#include "symbolizer/names/symbolizer.h"

namespace mlbpf {
namespace {

absl::StatusOr<std::vector<pid_t>> ChoosePids(const Selection& selection) {
  constexpr absl::Duration kPoll = absl::Milliseconds(200);
  std::vector<pid_t> pids;
  const auto add = [&](pid_t pid) {
    if (std::ranges::count(pids, pid) == 0) pids.push_back(pid);
  };
  std::ranges::for_each(selection.pids, add);
  for (bool has_waited = false; selection.IsOpen(); absl::SleepFor(kPoll)) {
    ASSIGN_OR_RETURN(const std::vector<pid_t> all, ListProcesses());
    for (const pid_t pid : all) {
      if (selection.Matches(ProcessDir(pid)) && !IsOwnProcess(pid) && CheckAttachable(pid).ok())
        add(pid);
    }
    if (!pids.empty()) break;
    if (!selection.wait)
      return WithHint(absl::NotFoundError("no process has " + selection.Describe()),
                      "To wait for one, add --wait");
    if (!std::exchange(has_waited, true))
      PrintNote("Waiting until a process has " + selection.Describe() + ". Ctrl-C stops.");
  }
  return pids;
}

// The groups with losses come first, since those are the ones that a reader wants to recognise.
std::string RenderContents(const InspectedProcess& inspected, const ReportOptions& options) {
  if (inspected.contents.empty()) return "";
  const std::vector<BlockGroup>& groups = inspected.process.inventory->groups;
  std::vector<size_t> order(groups.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater(), [&](size_t group) {
    return groups[group].uncertain ? 0 : LostIn(groups[group]).bytes;
  });
  order.resize(std::min(order.size(), options.sites_shown()));
  std::string text = "\nFirst bytes of a few blocks of " + ProcessTitle(inspected.process) + ":\n";
  for (const size_t group : order) {
    absl::StrAppend(&text, "  ", DescribeGroup(groups[group], groups[group].live), "\n");
    for (const auto& [address, bytes] : inspected.contents[group]) {
      absl::StrAppend(&text, "    ", FormatAddress(address), "  \"", absl::CEscape(bytes), "\"\n");
    }
  }
  return text;
}

class InspectCommand : public Command {
  void AddFlags(Flags& flags) override {
    AddSelectionFlags(flags, &selection_, /*for_inspect=*/true);
    flags.Text("--core", "FILE", "Inspect this core file in place of a process", &core_);
    AddBoardFlags(flags, &names_, "The directory that holds the binaries of that core");
    flags.Switch("--contents", "Print the first bytes of a few blocks of each group", &contents_);
    AddReadSwapFlag(flags, &scan_);
    AddSuppressionsFlag(flags, &scan_);
    AddHistoryFlags(flags, &outputs_);
    AddLabelFlag(flags, &outputs_);
    AddListFlags(flags, &outputs_.report);
    AddExitFlags(flags, &outputs_.report);
  }

  absl::Status CheckFlags() const {
    if (core_.empty()) {
      if (!names_.sysroot.empty()) return absl::InvalidArgumentError("--sysroot needs --core");
      RETURN_IF_ERROR(CheckSelection(selection_, "inspect"));
    } else if (selection_.IsOpen() || !selection_.pids.empty() || selection_.wait) {
      return absl::InvalidArgumentError("inspect takes either processes or --core, not both");
    }
    for (const std::string& output : {outputs_.report.json_path, outputs_.history_path}) {
      std::error_code missing;
      if (std::filesystem::equivalent(output, core_, missing))
        return absl::InvalidArgumentError("writing to " + output + " would destroy the core");
    }
    RETURN_IF_ERROR(CheckOutputFlags(outputs_));
    return CheckReportFlags(outputs_.report, STDOUT_FILENO);
  }

  absl::StatusOr<std::vector<InspectedProcess>> InspectAll() const {
    ConfinedSymbolizer symbolizer(names_.symbols);
    Inspector inspector(symbolizer, symbolizer,
                        {scan_.read_swap, contents_, ShowScanProgress(STDERR_FILENO)});
    std::vector<InspectedProcess> all;
    if (!core_.empty()) {
      ASSIGN_OR_RETURN(all.emplace_back(),
                       inspector.InspectCore(core_, names_.sysroot.empty() ? "/" : names_.sysroot));
      return all;
    }
    ASSIGN_OR_RETURN(const std::vector<pid_t> pids, ChoosePids(selection_));
    for (const pid_t pid : pids) all.push_back(inspector.Inspect(pid));
    return all;
  }

  absl::StatusOr<int> Run() override {
    RETURN_IF_ERROR(CheckFlags());
    JoinHostCgroups();
    HistorySink history;
    RETURN_IF_ERROR(history.Open(outputs_));
    ASSIGN_OR_RETURN(std::vector<InspectedProcess> all, InspectAll());
    std::vector<Process> processes;
    std::string contents;
    for (InspectedProcess& inspected : all) {
      Process& process = inspected.process;
      scan_.suppressions.Apply(process);
      if (const Outcome outcome = OutcomeOf(process); outcome.check == Completeness::kFailed) {
        PrintNote(ProcessTitle(process) + ": " + outcome.reason);
      }
      contents += RenderContents(inspected, outputs_.report.options);
      processes.push_back(std::move(process));
    }
    Delivery delivery = {
        std::make_shared<Snapshot>(SnapshotOfInspected(std::move(processes), core_.empty())),
        SnapshotReason::kFinal};
    delivery.snapshot->name = outputs_.label;
    ReportPrinter printer(outputs_, STDOUT_FILENO);
    history.Take(delivery);
    printer.Take(delivery);
    ASSIGN_OR_RETURN(const int status, printer.Finish(delivery, /*with_suppressions=*/false));
    RETURN_IF_ERROR(
        WriteAll(outputs_.report.json_path == "-" ? STDERR_FILENO : STDOUT_FILENO, contents));
    return status;
  }

  Selection selection_;
  std::string core_;
  BoardFlags names_;
  bool contents_ = false;
  CollectorOptions scan_;
  OutputFlags outputs_;
};

}  // namespace

std::unique_ptr<Command> MakeInspectCommand() { return std::make_unique<InspectCommand>(); }

}  // namespace mlbpf
