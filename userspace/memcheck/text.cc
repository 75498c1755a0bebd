#include <algorithm>
#include <cstring>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "base/printable.h"
#include "base/units.h"
#include "memcheck/output.h"

namespace mlbpf {
namespace {

std::string FrameLine(const ShownFrame& frame, bool is_first) {
  const Location& place = frame.place;
  const std::string file = place.file.substr(place.file.rfind('/') + 1);
  return absl::StrFormat("   %s 0x%X: %s%s", is_first ? "at" : "by", frame.address,
                         place.function.empty() ? kUnknownToValgrind : place.function,
                         !file.empty()           ? absl::StrCat(" (", file, ":", place.line, ")")
                         : !frame.object.empty() ? " (in " + frame.object + ")"
                                                 : "");
}

std::string BytesInBlocks(const Amount& amount) {
  return absl::StrCat(FormatCount(amount.bytes), " bytes in ", FormatCount(amount.blocks),
                      " blocks");
}

class MemcheckText {
 public:
  MemcheckText(const ProcessRecords& records, const MemcheckOptions& options)
      : records_(records), options_(options), is_quiet_(options.verbosity < 1) {}

  std::string Build() && {
    for (const Record& record : records_.errors) AddRecord(record);
    if (const int signal = records_.facts.fatal_signal; signal != 0 && !is_quiet_) {
      Add({"", absl::StrCat("Process terminating with default action of signal ", signal, " (",
                            strsignal(signal), ")")});
    }
    Add(records_.notes);
    if (!is_quiet_) Add({""});
    AddDescriptors();
    if (!is_quiet_ && records_.in_use) AddHeapSummary();
    for (const Record& record : records_.losses) AddRecord(record);
    if (!is_quiet_ && records_.in_use) AddLeakSummary();
    // Scripts take "0 errors" for a pass.
    const bool was_checked = records_.in_use && !records_.has_failed;
    if ((!is_quiet_ || options_.lists_rules) && (was_checked || records_.error_count > 0))
      AddErrorSummary();
    return std::move(text_);
  }

 private:
  void Add(const std::vector<std::string>& lines) { text_ += LogLines(records_.pid, lines); }

  void AddRecord(const Record& record) {
    const std::vector<std::string>& markers = options_.error_markers;
    const size_t marked = record.kind.empty() ? 0 : markers.size();
    if (marked > 0) Add({markers[0]});
    for (const Record::Part& part : record.parts) {
      Add({(&part == record.parts.data() ? "" : " ") + part.text});
      for (const ShownFrame& frame : part.frames)
        Add({FrameLine(frame, &frame == part.frames.data())});
    }
    Add({""});
    if (marked > 1) Add({markers[1]});
    if (options_.generates_suppressions && !record.rule.empty()) text_ += RuleText(record);
  }

  void AddDescriptors() {
    const std::map<int, std::string>& open = records_.facts.descriptors;
    if (options_.descriptors == MemcheckOptions::Descriptors::kNo ||
        (records_.descriptors.empty() && (is_quiet_ || !records_.in_use))) {
      return;
    }
    Add({absl::StrCat("FILE DESCRIPTORS: ", open.size(), " open (",
                      std::distance(open.begin(), open.upper_bound(2)), " std) at exit.")});
    for (const Record& record : records_.descriptors) AddRecord(record);
    Add({""});
  }

  void AddHeapSummary() {
    Add({"HEAP SUMMARY:", "    in use at exit: " + BytesInBlocks(*records_.in_use)});
    if (const std::optional<Totals>& totals = records_.totals) {
      Add({absl::StrCat("  total heap usage: ", FormatCount(totals->allocs), " allocs, ",
                        FormatCount(totals->frees), " frees, ",
                        FormatCount(totals->allocated_bytes), " bytes allocated")});
    }
    Add({""});
  }

  void AddLeakSummary() {
    if (options_.leak_check == MemcheckOptions::LeakCheck::kNo) return;
    if (records_.in_use->blocks == 0 && records_.notes.empty() && !records_.facts.is_fork)
      return Add({"All heap blocks were freed -- no leaks are possible", ""});
    const Verdicts& verdicts = records_.verdicts;
    Add({"LEAK SUMMARY:",
         "   definitely lost: " + BytesInBlocks(verdicts[Verdict::kDefinitelyLost]),
         "   indirectly lost: " + BytesInBlocks(verdicts[Verdict::kIndirectlyLost]),
         "     possibly lost: " + BytesInBlocks(verdicts[Verdict::kPossiblyLost]),
         "   still reachable: " + BytesInBlocks(verdicts[Verdict::kReachable]),
         "        suppressed: " + BytesInBlocks(records_.suppressed_blocks)});
    if (options_.leak_check == MemcheckOptions::LeakCheck::kSummary)
      Add({"Rerun with --leak-check=full to see details of leaked memory"});
    Add({""});
  }

  void AddErrorSummary() {
    for (const auto& [rule, count] : records_.used_rules) {
      if (options_.lists_rules) Add({absl::StrFormat("used_suppression: %6d %s", count, rule)});
    }
    Add({absl::StrFormat("ERROR SUMMARY: %d errors from %d contexts (suppressed: %d from %d)",
                         records_.error_count, records_.error_contexts, records_.suppressed_count,
                         records_.suppressed_contexts)});
  }

  const ProcessRecords& records_;
  const MemcheckOptions& options_;
  const bool is_quiet_;
  std::string text_;
};

}  // namespace

std::string LogLines(pid_t pid, const std::vector<std::string>& lines) {
  std::string text;
  for (const std::string& line : lines)
    absl::StrAppend(&text, "==", pid, "== ", Printable(line), "\n");
  return text;
}

std::string CommandLine(const std::vector<std::string>& arguments) {
  return "Command: " + absl::StrJoin(arguments, " ");
}

std::string RuleText(const Record& record) {
  return absl::StrCat("{\n   <insert_a_suppression_name_here>\n   ",
                      absl::StrJoin(record.rule, "\n   "), "\n}\n");
}

std::string RenderMemcheckText(const ProcessRecords& records, const MemcheckOptions& options) {
  return MemcheckText(records, options).Build();
}

}  // namespace mlbpf
