#include <algorithm>
#include <map>

#include "absl/strings/str_cat.h"
#include "analysis/frame_roles.h"
#include "report/calls.h"
#include "report/ci_reports.h"
#include "report/merged_findings.h"
#include "report/xml_text.h"

namespace mlbpf {
namespace {

class JunitSuite {
 public:
  // The name must be the same in the next build, since a CI system compares cases by it.
  void AddFinding(const MergedFinding& finding, const CiOptions& options) {
    const std::optional<Call> headline = finding.stack ? HeadlineOf(*finding.stack) : std::nullopt;
    const Location place = headline ? *headline->location : Location();
    std::string attributes;
    if (!place.file.empty()) {
      attributes = absl::StrCat(" file=\"", XmlText(PathBelow(options.source_root, place.file)),
                                "\" line=\"", place.line, "\"");
    }
    ++failures_;
    AddCase(
        std::ranges::min(finding.processes, {}, &Process::command)->command,
        absl::StrCat(finding.kind, place.function.empty() ? "" : " in ", place.function, " [",
                     finding.fingerprint, "]"),
        attributes,
        absl::StrCat("<failure type=\"", finding.kind, "\" message=\"", XmlText(HeadingOf(finding)),
                     "\">", XmlLines(RenderMergedFinding(finding, options.text)), "</failure>"));
  }

  void AddCheck(const std::string& program, Completeness check, const std::string& gap) {
    errors_ += check == Completeness::kFailed;
    skipped_ += check == Completeness::kPartial;
    AddCase(program, "memory check", "",
            check == Completeness::kComplete
                ? ""
                : absl::StrCat(check == Completeness::kFailed ? "<error" : "<skipped",
                               " message=\"", XmlText(gap), "\"/>"));
  }

  std::string Render() const {
    const std::string counts = absl::StrCat(" name=\"mlbpf\" tests=\"", tests_, "\" failures=\"",
                                            failures_, "\" errors=\"", errors_, "\"");
    return absl::StrCat("<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites", counts,
                        ">\n  <testsuite", counts, " skipped=\"", skipped_, "\">\n", cases_,
                        "  </testsuite>\n</testsuites>\n");
  }

 private:
  void AddCase(const std::string& program, const std::string& name, const std::string& attributes,
               const std::string& result) {
    ++tests_;
    absl::StrAppend(&cases_, "    <testcase classname=\"", XmlText(program), "\" name=\"",
                    XmlText(name), "\"", attributes,
                    result.empty() ? "/>\n" : ">\n      " + result + "\n    </testcase>\n");
  }

  std::string cases_;
  int tests_ = 0;
  int failures_ = 0;
  int errors_ = 0;
  int skipped_ = 0;
};

}  // namespace

std::string RenderJunit(const Snapshot& snapshot, const CiOptions& options) {
  JunitSuite suite;
  std::set<std::string> with_findings;
  for (const MergedFinding& finding :
       MergeFindings(PointersToProcesses(snapshot), options.fail_on)) {
    suite.AddFinding(finding, options);
    for (const Process* process : finding.processes) with_findings.insert(process->command);
  }
  // The worst check of each program.
  std::map<std::string, std::pair<Completeness, std::string>> checks;
  if (!snapshot.failure.empty()) checks["mlbpf"] = {Completeness::kFailed, snapshot.failure};
  for (const Process& process : snapshot.processes) {
    const std::string gap = GapInCheck(process);
    auto& worst = checks[process.command];
    if (!gap.empty()) worst = std::max(worst, {OutcomeOf(process).check, gap});
  }
  for (const auto& [program, check] : checks) {
    if (check.first == Completeness::kFailed || !with_findings.contains(program))
      suite.AddCheck(program, check.first, check.second);
  }
  return suite.Render();
}

}  // namespace mlbpf
