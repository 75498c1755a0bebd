#include "report/export.h"

#include <unistd.h>

#include <algorithm>
#include <set>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "analysis/inventories.h"
#include "base/fd.h"
#include "base/private_file.h"
#include "cli/commands.h"
#include "cli/snapshot_source.h"
#include "service/view_file.h"

namespace mlbpf {
namespace {

enum class Format { kPprof, kFolded, kMassif, kHtml };

// As many as massif itself keeps.
constexpr size_t kMassifSnapshots = 100;

// Spread evenly, with both ends and the highest.
std::set<int64_t> MassifNumbers(const std::vector<SnapshotSummary>& snapshots) {
  const auto live_bytes = [](const SnapshotSummary& snapshot) { return snapshot.live.bytes; };
  std::set<int64_t> numbers = {std::ranges::max(snapshots, {}, live_bytes).number};
  constexpr size_t kSteps = kMassifSnapshots - 2;
  for (size_t step = 0; step <= kSteps; ++step) {
    numbers.insert(snapshots[step * (snapshots.size() - 1) / kSteps].number);
  }
  return numbers;
}

class ExportCommand : public Command {
 public:
  void AddFlags(Flags& flags) override {
    AddSourceFlags(flags, &source_);
    flags.Choice<std::optional<Format>>(
        "--format", "The format; massif and html also hold the snapshots before this one",
        {{"pprof", Format::kPprof},
         {"folded", Format::kFolded},
         {"massif", Format::kMassif},
         {"html", Format::kHtml}},
        &format_);
    flags.Text("-o,--output", "FILE", "Where to write; - is standard output, the default",
               &output_);
    flags.Text("--heap", "NAME", "The heap to export (malloc)", &options_.heap);
    flags.Choice(
        "--weight", "Which bytes a site counts for (live)",
        {{"live", Weight::kLive}, {"lost", Weight::kLost}, {"allocated", Weight::kAllocated}},
        &options_.weight);
  }

  absl::StatusOr<int> Run() override {
    if (!format_) {
      return absl::InvalidArgumentError("--format is required: pprof, folded, massif or html");
    }
    if (format_ == Format::kPprof && output_ == "-" && isatty(STDOUT_FILENO)) {
      return WithHint(absl::InvalidArgumentError("a pprof profile is not for a terminal"),
                      "Name a file, as in: -o heap.pb.gz");
    }
    ASSIGN_OR_RETURN(SnapshotSource source, SnapshotSource::Open(source_));
    RETURN_IF_ERROR(CheckIsNotHistory(output_, source.path()));
    ASSIGN_OR_RETURN(Snapshot snapshot, source.Load());
    AddGroupsAsSites(snapshot);
    RETURN_IF_ERROR(CheckHasData(snapshot));
    ASSIGN_OR_RETURN(const std::string bytes, Render(source, snapshot));
    RETURN_IF_ERROR(output_ == "-" ? WriteAll(STDOUT_FILENO, bytes)
                                   : WritePrivateFile(output_, bytes));
    return kExitClean;
  }

 private:
  // An empty profile would read as a clean one.
  absl::Status CheckHasData(const Snapshot& snapshot) const {
    std::set<std::string> heaps = {kMallocHeap};
    for (const Process& process : snapshot.processes) {
      for (const Site& site : process.sites) heaps.insert(site.heap);
    }
    if (!heaps.contains(options_.heap)) {
      return absl::NotFoundError(absl::StrCat("the snapshot has no heap '", options_.heap,
                                              "', only: ", absl::StrJoin(heaps, ", ")));
    }
    const SnapshotSummary summary = Summarize(snapshot);
    const bool has_verdicts =
        options_.heap == kInventoryHeap || (summary.lost_bytes && options_.heap == kMallocHeap);
    if (options_.weight == Weight::kLost && !has_verdicts) {
      return absl::FailedPreconditionError("--weight lost needs a heap that was scanned");
    }
    if (summary.untraced > 0 || summary.dropped_events > 0) {
      PrintNote(absl::StrCat("the export is incomplete: ", FormatCount(summary.untraced, "process"),
                             " not traced, ", FormatCount(summary.dropped_events, "event"),
                             " dropped"));
    }
    if (std::ranges::count(snapshot.processes, Coverage::kSampled, &Process::coverage) > 0) {
      PrintNote("some processes were only sampled, so their figures are estimates");
    }
    return absl::OkStatus();
  }

  absl::StatusOr<std::string> RenderHtml(SnapshotSource& source) const {
    ASSIGN_OR_RETURN(const std::vector<SnapshotSummary> snapshots, source.List());
    const auto load = [&](int64_t number, bool with_blocks) {
      return source.LoadNumber(number, with_blocks);
    };
    return RenderViewFile(snapshots, load, {.opens_last_process = source_.pid.has_value()});
  }

  absl::StatusOr<std::string> Render(SnapshotSource& source, const Snapshot& snapshot) const {
    switch (*format_) {
      case Format::kPprof:
        return RenderPprof(snapshot, options_);
      case Format::kFolded:
        return RenderFolded(snapshot, options_);
      case Format::kHtml:
        return RenderHtml(source);
      case Format::kMassif:
        break;
    }
    ASSIGN_OR_RETURN(const std::vector<SnapshotSummary> snapshots, source.List());
    MassifWriter massif(options_);
    for (const int64_t number : MassifNumbers(snapshots)) {
      ASSIGN_OR_RETURN(Snapshot earlier, source.LoadNumber(number));
      AddGroupsAsSites(earlier);
      massif.Add(earlier);
    }
    return massif.Render();
  }

  SourceFlags source_;
  std::optional<Format> format_;
  std::string output_ = "-";
  ExportOptions options_;
};

}  // namespace

std::unique_ptr<Command> MakeExportCommand() { return std::make_unique<ExportCommand>(); }

}  // namespace mlbpf
