#include "outputs/report_flags.h"

#include <sys/ioctl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <filesystem>

#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "base/fd.h"
#include "outputs/source_lines.h"
#include "report/ci_reports.h"
#include "report/json.h"
#include "report/text.h"

namespace mlbpf {
namespace {

absl::Status ParseFailOn(const std::string& text, std::set<FailOn>* fail_on) {
  const std::vector<std::string> words = {
      "definitely-lost", "indirectly-lost", "possibly-lost", "reachable", "unfreed", "errors",
      "growing",         "dropped",         "unchecked",     "older",     "lost",    "none"};
  fail_on->clear();
  for (const std::string& word : std::vector<std::string>(absl::StrSplit(text, ','))) {
    ASSIGN_OR_RETURN(const size_t index, Flags::ParseWord(word, words));
    if (word == "lost") {
      fail_on->insert({FailOn::kDefinitelyLost, FailOn::kIndirectlyLost});
    } else if (word != "none") {
      fail_on->insert(static_cast<FailOn>(index));
    }
  }
  // By themselves these two add to the default.
  const auto adds = [](FailOn what) {
    return what == FailOn::kUnchecked || what == FailOn::kOlder;
  };
  if (text.find("none") == text.npos && std::ranges::all_of(*fail_on, adds))
    fail_on->merge(ExitPolicy().fail_on);
  return absl::OkStatus();
}

absl::Status ParseOlder(const std::string& text, ReportFlags* report) {
  // bcc's memleak takes a bare number of milliseconds.
  uint64_t number = 0;
  ASSIGN_OR_RETURN(report->filter.older,
                   ParseDuration(absl::SimpleAtoi(text, &number) ? text + "ms" : text));
  report->options.show_allocs = true;
  return absl::OkStatus();
}

absl::Status CheckWritable(const std::string& option, const std::string& path) {
  if (path.empty()) return absl::OkStatus();
  if (path == "-") return absl::InvalidArgumentError(option + " needs the name of a file");
  struct stat file;
  int error = 0;
  if (stat(path.c_str(), &file) == 0) {
    // Not opened: that would end a FIFO's reader.
    if (eaccess(path.c_str(), W_OK) != 0) error = errno;
    if (S_ISDIR(file.st_mode)) error = EISDIR;
  } else if (Fd(open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600)).valid()) {
    unlink(path.c_str());
  } else if (errno != EEXIST) {  // EEXIST is a link to a file that is yet to be made.
    error = errno;
  }
  if (error == 0) return absl::OkStatus();
  return WithHint(absl::InvalidArgumentError(ErrnoError("cannot write " + path, error).message()),
                  "Give " + option + " a file in a directory that you may write to.");
}

absl::Status WriteCiReports(const Snapshot& snapshot, const ReportFlags& report) {
  if (report.sarif_path.empty() && report.junit_path.empty()) return absl::OkStatus();
  std::error_code unknown;
  const CiOptions options = {OptionsForReader(report, /*text_fd=*/-1), report.exit.fail_on,
                             std::filesystem::current_path(unknown), MLBPF_VERSION};
  absl::Status status;
  for (const auto& [path, render] :
       {std::pair(report.sarif_path, &RenderSarif), {report.junit_path, &RenderJunit}}) {
    if (!path.empty())
      status.Update(WritePrivateFile(path, render(snapshot, options), report.file_access));
  }
  return status;
}

absl::StatusOr<int> PrintAndJudge(const std::string& preface, const Snapshot& snapshot,
                                  const ReportFlags& report, int text_fd) {
  const auto json = [&] { return RenderJson(snapshot, report.options); };
  ReportOptions options = OptionsForReader(report, text_fd);
  options.possible = report.exit.fail_on.contains(FailOn::kPossiblyLost);
  absl::Status status = WriteCiReports(snapshot, report);
  status.Update(WriteOutputs(preface + RenderText(snapshot, options), json, report, text_fd));
  RETURN_IF_ERROR(status);
  return ExitStatusOf(snapshot, report.exit);
}

}  // namespace

ReportOptions OptionsForReader(const ReportFlags& report, int text_fd) {
  ReportOptions options = report.options;
  winsize terminal = {};
  if (ioctl(text_fd, TIOCGWINSZ, &terminal) == 0 && terminal.ws_col != 0)
    options.columns = terminal.ws_col;
  options.source_line = SourceLines();
  return options;
}

void AddJsonFlag(Flags& flags, ReportFlags* report) {
  flags.Text("--json", "FILE", "Also write the report as JSON; - prints it in place of the text",
             &report->json_path);
}

void AddExitCodeFlag(Flags& flags, ReportFlags* report) {
  flags.Integer("--error-exitcode", "The exit status for findings (23)", 0, 255,
                &report->exit.findings_status);
}

void AddExitFlags(Flags& flags, ReportFlags* report) {
  flags.Option(
      "--fail-on", "KIND,...",
      "What counts as a finding: lost and errors (the default), definitely-lost, "
      "indirectly-lost, possibly-lost, reachable, unfreed, growing, dropped, unchecked, older or "
      "none",
      [report](const std::string& text) { return ParseFailOn(text, &report->exit.fail_on); });
  AddExitCodeFlag(flags, report);
}

void AddListFlags(Flags& flags, ReportFlags* report) {
  AddJsonFlag(flags, report);
  flags.Integer("--top", "List this many sites of each kind in the text (10)", 0, INT32_MAX,
                &report->options.top);
  flags.Choice("--sort", "Rank sites by bytes (the default) or by blocks",
               {{"size", SortOrder::kSize}, {"count", SortOrder::kCount}}, &report->options.sort);
  flags.Switch("--all", "List every site, reachable ones too, with every frame",
               &report->options.all);
}

void AddReportFlags(Flags& flags, ReportFlags* report) {
  AddListFlags(flags, report);
  flags.Switch("--show-allocs", "List single blocks with address, size, age and thread",
               &report->options.show_allocs);
  flags.Switch("--layout", "Show how each heap lies in memory, with its size classes",
               &report->options.layout);
  flags.Option("--older", "T", "Count and list only blocks that are at least this old",
               [report](const std::string& text) { return ParseOlder(text, report); });
  AddExitFlags(flags, report);
}

void AddCiFlags(Flags& flags, ReportFlags* report) {
  flags.Text("--sarif", "FILE", "Also write the findings as SARIF", &report->sarif_path);
  flags.Text("--junit", "FILE", "Also write the findings as JUnit's XML", &report->junit_path);
}

absl::Status CheckReportFlags(const ReportFlags& report, int text_fd) {
  RETURN_IF_ERROR(CheckWritable("--sarif", report.sarif_path));
  RETURN_IF_ERROR(CheckWritable("--junit", report.junit_path));
  const std::string& path = report.json_path;
  if (path == "-") {
    if (text_fd == STDOUT_FILENO) return absl::OkStatus();
    return WithHint(
        absl::InvalidArgumentError("--json - needs standard output, which the command owns"),
        "Name a file, as in: --json report.json");
  }
  return CheckWritable("--json", path);
}

absl::Status WriteOutputs(const std::string& text, const std::function<std::string()>& json,
                          const ReportFlags& report, int text_fd) {
  if (report.json_path == "-") return WriteAll(STDOUT_FILENO, json());
  // The file comes first and each is tried, so that a closed pipe or a full disk costs only one.
  absl::Status status;
  if (!report.json_path.empty()) {
    status = WritePrivateFile(report.json_path, json(), report.file_access);
  }
  status.Update(WithContext(WriteAll(text_fd, text), "cannot print the report"));
  return status;
}

absl::StatusOr<int> PrintReport(const Snapshot& snapshot, const ReportFlags& report, int text_fd) {
  if (!report.filter.active()) return PrintAndJudge("", snapshot, report, text_fd);
  return PrintAndJudge("Only blocks of the chosen ages and sizes are counted.\n\n",
                       FilterBlocks(snapshot, report.filter), report, text_fd);
}

absl::Status CheckIsNotHistory(const std::string& output, const std::string& history) {
  std::error_code missing;
  if (!std::filesystem::equivalent(output, history, missing)) return absl::OkStatus();
  return WithHint(absl::InvalidArgumentError("writing to " + output + " would destroy the history"),
                  "Give the output another name.");
}

}  // namespace mlbpf
