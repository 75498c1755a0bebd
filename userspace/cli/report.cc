#include <unistd.h>

#include "cli/commands.h"
#include "cli/snapshot_source.h"
#include "outputs/report_flags.h"

namespace mlbpf {
namespace {

class ReportCommand : public Command {
 public:
  void AddFlags(Flags& flags) override {
    AddSourceFlags(flags, &source_);
    AddReportFlags(flags, &report_);
    AddCiFlags(flags, &report_);
    flags.Size("--min-size", "Count only blocks of at least this size", &report_.filter.min_size);
    flags.Size("--max-size", "Count only blocks of at most this size", &report_.filter.max_size);
  }

  absl::StatusOr<int> Run() override {
    if (report_.filter.min_size > report_.filter.max_size) {
      return absl::InvalidArgumentError("--min-size is above --max-size");
    }
    RETURN_IF_ERROR(CheckReportFlags(report_, STDOUT_FILENO));
    ASSIGN_OR_RETURN(SnapshotSource source, SnapshotSource::Open(source_));
    for (const std::string& output : {report_.json_path, report_.sarif_path, report_.junit_path})
      RETURN_IF_ERROR(CheckIsNotHistory(output, source.path()));
    if (report_.needs_blocks()) RETURN_IF_ERROR(source.RequireBlocks());
    ASSIGN_OR_RETURN(Snapshot snapshot, source.Load(report_.needs_blocks()));
    // Descriptors are always listed one by one.
    const auto has_descriptors = [](const Process& one) { return !one.descriptor_targets.empty(); };
    if (!report_.needs_blocks() && std::ranges::any_of(snapshot.processes, has_descriptors)) {
      ASSIGN_OR_RETURN(snapshot, source.Load(/*with_blocks=*/true));
    }
    report_.options.source = source.ArgumentFor(source.number());
    report_.options.source_flags = source.extra_flags();
    if (!snapshot.failure.empty()) PrintNote("the trace failed: " + snapshot.failure);
    return PrintReport(snapshot, report_, STDOUT_FILENO);
  }

 private:
  SourceFlags source_;
  ReportFlags report_;
};

}  // namespace

std::unique_ptr<Command> MakeReportCommand() { return std::make_unique<ReportCommand>(); }

}  // namespace mlbpf
