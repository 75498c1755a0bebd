// Stacks and amounts as the text reports show them. All that comes out is printable.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "model/snapshot.h"
#include "report/options.h"

namespace mlbpf {

// One line of a stack.
struct StackRow {
  std::string function;
  std::string place;

  bool operator==(const StackRow&) const = default;
};

// From the headline up to main, with recursion and each run of the standard library's frames
// folded, unless `every_frame`. A last row marks a cut stack.
std::vector<StackRow> StackRows(const Stack& stack, bool every_frame);

// The row's function, short enough for a line that has so many columns before it.
std::string NameBeside(const StackRow& row, size_t columns_taken, size_t columns = kReportColumns);

// Two aligned columns. `label` leads the first line, and the others are indented as far.
std::string RenderRows(std::vector<StackRow> rows, std::string_view label,
                       const ReportOptions& options);
// The code of the stack's headline, on a line that is indented so far. Empty if it is not known.
std::string RenderSourceLine(const Stack& stack, size_t indent, const ReportOptions& options);
// The rows, and then the source line.
std::string RenderStack(const Stack& stack, std::string_view label,
                        const ReportOptions& options = {});

// A headline shares its line with an amount and a few words.
inline constexpr size_t kWidestHeadlineName = 60;

// "open_job (jobs.c:9)": the first frame of the program's own code.
std::string Headline(const Stack& stack);

// Whether the weights of a heap's blocks are sizes.
bool CountsBytes(std::string_view heap);
inline bool CountsBytes(const Site& site) {
  return IsPageSite(site) || IsProfileSite(site) || CountsBytes(site.heap);
}

// " in heap db", or empty for a heap that DescribeAmount names by its noun.
std::string HeapSuffix(std::string_view heap);

// "1.1 MiB in 1,000 blocks", "3 descriptors", "4 blocks of weight 400". With `sign`, a gain has
// "+".
std::string DescribeAmount(std::string_view heap, Amount amount, bool sign = false);
std::string DescribeAmount(const Site& site, Amount amount, bool sign = false);

// "about " for a figure that is an estimate, or empty.
const char* About(const Process& process);
const char* About(const Process& process, const Site& site);

// "+18 KiB", "-72 bytes"
std::string FormatSizeChange(int64_t bytes);

// "billing (pid 4242, billing.service)"
std::string ProcessTitle(const Process& process);

}  // namespace mlbpf
