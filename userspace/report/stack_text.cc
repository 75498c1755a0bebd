#include "report/stack_text.h"

#include <algorithm>
#include <cstddef>
#include <span>

#include "absl/strings/str_cat.h"
#include "analysis/frame_roles.h"
#include "base/printable.h"
#include "base/short_names.h"
#include "base/units.h"
#include "report/calls.h"
#include "report/workload_text.h"

namespace mlbpf {
namespace {

// A longer name pushes only its own place to the right.
constexpr size_t kWidestAlignedName = 48;
constexpr size_t kColumnGap = 3;
constexpr size_t kWidestCallee = 44;
constexpr size_t kNarrowestName = 24;
constexpr char kViaLibrary[] = ", via ";

StackRow RowOf(const Call& call) {
  return {call.location->function.empty() ? "?" : FunctionName(call),
          PlaceOf(call) + (call.inlined ? " (inlined)" : "")};
}

std::vector<StackRow> FoldRepeats(const std::vector<StackRow>& rows) {
  std::vector<StackRow> folded;
  for (auto row = rows.begin(); row != rows.end();) {
    const auto next =
        std::find_if(row, rows.end(), [&](const StackRow& other) { return other != *row; });
    folded.push_back(*row);
    if (next - row > 1) absl::StrAppend(&folded.back().place, " (", next - row, " times)");
    row = next;
  }
  return folded;
}

// A run of the library's calls is known by the one that the program made, or as a thread's start.
StackRow FoldLibraryCalls(std::span<const Call> calls) {
  if (calls.size() == 1) return RowOf(calls.front());
  const auto start = std::ranges::find(calls, "start_thread",
                                       [](const Call& call) { return call.location->function; });
  return {BareName(FunctionName(start != calls.end() ? *start : calls.back())),
          absl::StrCat("(", calls.size(), " library frames)")};
}

// What the headline has called. Under a managed one, that may be the program's own native code.
std::string CalleeOf(std::span<const Call> inner) {
  const auto is_named = [](const Call& call) { return !call.location->function.empty(); };
  const auto own = std::ranges::find_if(
      inner, [&](const Call& call) { return call.role() == FrameRole::kOwn && is_named(call); });
  if (own != inner.end()) {
    return ShortName(BareName(FunctionName(*own)), kWidestCallee) +
           (own->location->line == 0 ? "" : " (" + PlaceOf(*own) + ")");
  }
  if (inner.empty() || inner.back().role() != FrameRole::kLibrary || !is_named(inner.back()))
    return "";
  return ShortName(BareName(FunctionName(inner.back())), kWidestCallee);
}

// Between managed frames, those of the interpreter tell a reader nothing.
std::vector<Call> WithoutInterpreter(std::vector<Call> calls) {
  if (calls.empty() || !IsManaged(calls[HeadlinePosition(calls)])) return calls;
  std::erase_if(calls, [](const Call& call) {
    if (!call.frame->runtime.empty())
      return call.role() == FrameRole::kLibrary && call.location->file.empty() &&
             call.location->function.find('.') == std::string::npos;
    return !IsManaged(call) && (call.role() != FrameRole::kOwn || !call.frame->module);
  });
  return calls;
}

std::vector<StackRow> FoldedRows(const Stack& stack) {
  const std::vector<Call> calls = WithoutInterpreter(CallsAboveStart(stack));
  if (calls.empty()) return {};
  auto call = calls.begin() + static_cast<ptrdiff_t>(HeadlinePosition(calls));
  std::vector<StackRow> rows = {RowOf(*call)};
  if (const std::string callee = CalleeOf({calls.begin(), call}); !callee.empty())
    rows[0].place += kViaLibrary + callee;
  const bool has_own_code = call->role() == FrameRole::kOwn;
  for (++call; call != calls.end();) {
    const auto own =
        has_own_code ? std::ranges::find(call, calls.end(), FrameRole::kOwn, &Call::role) : call;
    rows.push_back(own == call ? RowOf(*call) : FoldLibraryCalls({call, own}));
    call = own == call ? call + 1 : own;
  }
  return FoldRepeats(rows);
}

}  // namespace

std::vector<StackRow> StackRows(const Stack& stack, bool every_frame) {
  std::vector<StackRow> rows;
  if (every_frame) {
    for (const Call& call : CallsOf(stack)) rows.push_back(RowOf(call));
  } else {
    rows = FoldedRows(stack);
  }
  if (stack.truncated) rows.push_back({"...", "(stack cut here)"});
  if (rows.empty()) rows.push_back({"?", "(no stack)"});
  return rows;
}

std::string NameBeside(const StackRow& row, size_t columns_taken, size_t columns) {
  const size_t taken = columns_taken + kColumnGap + row.place.size();
  return ShortName(row.function, std::max(columns, taken + kNarrowestName) - taken);
}

std::string RenderRows(std::vector<StackRow> rows, std::string_view label,
                       const ReportOptions& options) {
  size_t width = 0;
  size_t widest_place = 0;
  for (StackRow& row : rows) {
    if (!options.all) {
      // The library's function matters less than the program's.
      if (label.size() + kNarrowestName + kColumnGap + row.place.size() > options.columns)
        row.place = row.place.substr(0, row.place.find(kViaLibrary));
      row.function = NameBeside(row, label.size(), options.columns);
    }
    if (row.function.size() <= kWidestAlignedName) width = std::max(width, row.function.size());
    widest_place = std::max(widest_place, row.place.size());
  }
  if (label.size() + width + kColumnGap + widest_place > options.columns) width = 0;
  std::string text;
  std::string lead(label);
  for (const StackRow& row : rows) {
    const std::string gap(width - std::min(width, row.function.size()) + kColumnGap, ' ');
    absl::StrAppend(&text, lead, row.function, gap, row.place, "\n");
    lead.assign(label.size(), ' ');
  }
  return text;
}

std::string RenderSourceLine(const Stack& stack, size_t indent, const ReportOptions& options) {
  const std::optional<Call> call = options.source_line ? HeadlineOf(stack) : std::nullopt;
  if (!call || call->location->line == 0) return "";
  const std::string code = options.source_line(*call->frame, *call->location);
  if (code.empty()) return "";
  const std::string lead = absl::StrCat(std::string(indent, ' '), call->location->line, " | ");
  const size_t room = std::max(options.columns, lead.size() + kNarrowestName) - lead.size();
  return lead + WithoutMiddle(Printable(code), room) + "\n";
}

std::string RenderStack(const Stack& stack, std::string_view label, const ReportOptions& options) {
  return RenderRows(StackRows(stack, options.all), label, options) +
         RenderSourceLine(stack, label.size(), options);
}

std::string Headline(const Stack& stack) {
  const std::optional<Call> headline = HeadlineOf(stack);
  if (!headline) return "(no stack)";
  const Call& call = *headline;
  if (call.location->function.empty()) return PlaceOf(call);
  return absl::StrCat(ShortName(FunctionName(call), kWidestHeadlineName), " (", PlaceOf(call), ")");
}

bool CountsBytes(std::string_view heap) {
  return heap == kMallocHeap || heap == kMmapHeap || heap == kKernelHeap;
}

std::string HeapSuffix(std::string_view heap) {
  return IsBuiltInHeap(heap) ? "" : " in heap " + Printable(heap);
}

std::string DescribeAmount(std::string_view heap, Amount amount, bool sign) {
  const char* more_blocks = sign && amount.blocks > 0 ? "+" : "";
  const char* more_bytes = sign && amount.bytes > 0 ? "+" : "";
  if (heap == kFdHeap) return more_blocks + FormatCount(amount.blocks, "descriptor");
  if (IsBuiltInHeap(heap)) {
    const char* noun = heap == kMmapHeap ? "mapping" : heap == kThreadStackHeap ? "stack" : "block";
    return absl::StrCat(more_bytes, FormatSize(amount.bytes), " in ", more_blocks,
                        FormatCount(amount.blocks, noun));
  }
  return absl::StrCat(more_blocks, FormatCount(amount.blocks, "block"), " of total weight ",
                      more_bytes, FormatCount(amount.bytes));
}

std::string DescribeAmount(const Site& site, Amount amount, bool sign) {
  if (IsProfileSite(site)) return DescribeAmount(kMallocHeap, amount, sign);
  if (!IsPageSite(site)) return DescribeAmount(site.heap, amount, sign);
  return sign ? FormatSizeChange(amount.bytes) : FormatSize(amount.bytes);
}

const char* About(const Process& process) {
  return process.coverage == Coverage::kSampled ? "about " : "";
}

const char* About(const Process& process, const Site& site) {
  return site.estimated ? "about " : About(process);
}

std::string FormatSizeChange(int64_t bytes) { return (bytes > 0 ? "+" : "") + FormatSize(bytes); }

std::string ProcessTitle(const Process& process) {
  const std::string workload = DescribeWorkload(process.workload);
  return absl::StrCat(Printable(process.command), " (pid ", process.key.pid,
                      workload.empty() ? "" : ", ", workload, ")");
}

}  // namespace mlbpf
