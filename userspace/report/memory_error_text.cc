#include "report/memory_error_text.h"

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_replace.h"
#include "base/printable.h"
#include "base/units.h"
#include "model/enum_names.h"
#include "report/stack_text.h"

namespace mlbpf {
namespace {

// A history does not hold the command's arguments.
std::string HowToFindTheWriter(const Process& process, const MemoryError& finding) {
  const StackRow row = StackRows(*finding.alloc_stack, /*every_frame=*/false).front();
  const std::string option =
      "--watch-site " + ShellWord(row.function == "?" ? row.place : row.function);
  if (process.coverage != Coverage::kExact && !process.ended) {
    return absl::StrCat("  Name the line that writes with: mlbpf attach ", process.key.pid, " ",
                        option, "\n");
  }
  return absl::StrCat("  Name the line that writes by giving the same arguments to: mlbpf run ",
                      option, " -- ", ShellWord(process.exe), "\n");
}

}  // namespace

std::string FindingLabel(const MemoryError& finding) {
  return absl::AsciiStrToUpper(absl::StrReplaceAll(NameOf(finding.kind), {{"-", " "}}));
}

std::vector<std::pair<const char*, StackRef>> StacksOf(const MemoryError& finding) {
  std::vector<std::pair<const char*, StackRef>> stacks;
  if (finding.kind != MemoryErrorKind::kOverflow) {
    stacks = {
        {finding.kind == MemoryErrorKind::kDoubleFree ? "freed again" : "freed", finding.stack},
        {"first freed", finding.free_stack},
        {"allocated", finding.alloc_stack}};
  } else {
    stacks = {{"written", finding.stack->frames.empty() ? nullptr : finding.stack},
              {"allocated", finding.alloc_stack},
              {"noticed", finding.free_stack}};
  }
  std::erase_if(stacks, [](const auto& entry) { return entry.second == nullptr; });
  return stacks;
}

std::string FindingText(const Process& process, const MemoryError& finding,
                        const ReportOptions& options) {
  std::string text = FindingLabel(finding);
  if (finding.heap == kFdHeap) {
    absl::StrAppend(&text, "  descriptor ", finding.address);
  } else if (finding.heap != kMallocHeap) {
    absl::StrAppend(&text, "  ", FormatAddress(finding.address), " of heap ",
                    Printable(finding.heap));
  } else {
    absl::StrAppend(&text, "  ", finding.size ? FormatSize(*finding.size) + " at " : "",
                    FormatAddress(finding.address));
  }
  if (!finding.detail.empty()) absl::StrAppend(&text, ", ", Printable(finding.detail));
  if (finding.count != 1) absl::StrAppend(&text, ", ", FormatCount(finding.count, "time"));
  if (finding.uncertain) text += " (uncertain: a dropped event could explain it)";
  text += "\n";
  for (const auto& [label, stack] : StacksOf(finding)) {
    text += RenderStack(*stack, absl::StrFormat("  %-14s", label), options);
  }
  const bool writer_is_unknown = finding.kind == MemoryErrorKind::kOverflow &&
                                 finding.stack->frames.empty() && finding.alloc_stack;
  return writer_is_unknown ? text + HowToFindTheWriter(process, finding) : text;
}

std::string RenderMemoryError(const Process& process, const MemoryError& finding) {
  return absl::StrCat(ProcessTitle(process), ": ", FindingText(process, finding, {}));
}

}  // namespace mlbpf
