// The flags of every command that ends in a report, and the printing of that report.
//
//   AddReportFlags(flags, &report_);
//   RETURN_IF_ERROR(CheckReportFlags(report_, STDERR_FILENO));  // Before the trace starts.
//   return PrintReport(snapshot, report_, STDERR_FILENO);
#pragma once

#include <string>

#include "analysis/block_filter.h"
#include "analysis/outcome.h"
#include "app/command.h"
#include "base/private_file.h"
#include "model/snapshot.h"
#include "report/options.h"

namespace mlbpf {

struct ReportFlags {
  ReportOptions options;
  BlockFilter filter;
  std::string json_path;
  std::string sarif_path;
  std::string junit_path;
  FileAccess file_access;  // Of those files, and of the one of --json-lines.
  ExitPolicy exit;

  // The report lists or filters single blocks, so the snapshot must hold them.
  bool needs_blocks() const { return options.show_allocs || filter.active(); }
};

void AddJsonFlag(Flags& flags, ReportFlags* report);
void AddExitCodeFlag(Flags& flags, ReportFlags* report);
// That, and --fail-on.
void AddExitFlags(Flags& flags, ReportFlags* report);
// --json, --top, --sort and --all.
void AddListFlags(Flags& flags, ReportFlags* report);
// All of those, and --show-allocs, --older, --layout and --fail-on.
void AddReportFlags(Flags& flags, ReportFlags* report);
// --sarif and --junit.
void AddCiFlags(Flags& flags, ReportFlags* report);

// Refuses a path of --json, --sarif or --junit that cannot be written, and leaves it as it was. A
// `text_fd` other than standard output means that a traced command owns that, so "--json -" is
// refused too.
absl::Status CheckReportFlags(const ReportFlags& report, int text_fd);

// Writes the text and the JSON, and gives the exit status that the snapshot calls for.
absl::StatusOr<int> PrintReport(const Snapshot& snapshot, const ReportFlags& report, int text_fd);

// Writes the text and the JSON wherever the flags send them.
absl::Status WriteOutputs(const std::string& text, const std::function<std::string()>& json,
                          const ReportFlags& report, int text_fd);

// Refuses to write an output over the history that it comes from.
absl::Status CheckIsNotHistory(const std::string& output, const std::string& history);

// For a text that goes to `text_fd`: with its terminal's width, and with lines of code.
ReportOptions OptionsForReader(const ReportFlags& report, int text_fd);

}  // namespace mlbpf
