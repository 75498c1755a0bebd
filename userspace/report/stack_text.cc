#include "report/stack_text.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "base/printable.h"
#include "base/units.h"
#include "report/calls.h"

namespace mlbpf {
namespace {

// A longer name pushes only its own place to the right.
constexpr size_t kWidestAlignedName = 48;
constexpr char kInlinedMark[] = " (inlined)";

// Functions that only pass a request on to the allocator.
constexpr std::string_view kWrappers[] = {
    "xmalloc",   "xcalloc",    "xrealloc",  "xzalloc", "xstrdup",  "xmemdup",
    "g_malloc",  "g_malloc0",  "g_realloc", "zmalloc", "zcalloc",  "zrealloc",
    "ngx_alloc", "ngx_calloc", "strdup",    "strndup", "__strdup", "__strndup"};
constexpr std::string_view kWrapperPrefixes[] = {"operator new",
                                                 "operator delete",
                                                 "__gnu_cxx::new_allocator<",
                                                 "std::__new_allocator<",
                                                 "std::allocator<",
                                                 "std::allocator_traits<",
                                                 "alloc::alloc::",
                                                 "<alloc::alloc::Global",
                                                 "__rust_alloc",
                                                 "__rust_realloc",
                                                 "__rdl_"};

bool IsWrapper(const StackRow& row) { return IsAllocatorWrapper(row.function); }

std::vector<StackRow> FoldRepeats(const std::vector<StackRow>& rows) {
  std::vector<StackRow> folded;
  for (auto row = rows.begin(); row != rows.end();) {
    const auto next = std::find_if(row, rows.end(), [&](const StackRow& other) {
      return other.function != row->function || other.place != row->place;
    });
    folded.push_back(*row);
    if (next - row > 1) absl::StrAppend(&folded.back().place, " (", next - row, " times)");
    row = next;
  }
  return folded;
}

}  // namespace

bool IsAllocatorWrapper(std::string_view function) {
  return std::ranges::count(kWrappers, function) > 0 ||
         std::ranges::any_of(kWrapperPrefixes,
                             [&](std::string_view prefix) { return function.starts_with(prefix); });
}

std::vector<StackRow> StackRows(const Stack& stack, bool every_frame) {
  std::vector<StackRow> rows;
  for (const Call& call : CallsOf(stack)) {
    rows.push_back({call.location->function.empty() ? "?" : FunctionName(call),
                    PlaceOf(call) + (call.inlined ? kInlinedMark : "")});
  }
  if (!every_frame) {
    const auto main = std::ranges::find(rows.rbegin(), rows.rend(), "main", &StackRow::function);
    if (main != rows.rend()) rows.erase(main.base(), rows.end());
    // Where main has no name, the C library's start-up code still tells where it is.
    const auto start_up = std::ranges::find_if(
        rows, [](const StackRow& row) { return row.function.starts_with("__libc_start_"); });
    if (start_up != rows.begin()) rows.erase(start_up, rows.end());
    const auto first = std::ranges::find_if_not(rows, IsWrapper);
    if (first != rows.end()) rows.erase(rows.begin(), first);
    rows = FoldRepeats(rows);
  }
  if (stack.truncated) rows.push_back({"...", "(stack cut here)"});
  if (rows.empty()) rows.push_back({"?", "(no stack)"});
  return rows;
}

std::string RenderStack(const Stack& stack, std::string_view label, bool every_frame) {
  const std::vector<StackRow> rows = StackRows(stack, every_frame);
  size_t width = 0;
  for (const StackRow& row : rows) {
    if (row.function.size() <= kWidestAlignedName) width = std::max(width, row.function.size());
  }
  std::string text;
  std::string lead(label);
  for (const StackRow& row : rows) {
    const std::string gap(width - std::min(width, row.function.size()) + 3, ' ');
    absl::StrAppend(&text, lead, row.function, gap, row.place, "\n");
    lead.assign(label.size(), ' ');
  }
  return text;
}

std::string Headline(const Stack& stack) {
  const StackRow row = StackRows(stack, /*every_frame=*/false).front();
  const std::string place(absl::StripSuffix(row.place, kInlinedMark));
  return row.function == "?" ? place : absl::StrCat(row.function, " (", place, ")");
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
  return absl::StrCat(Printable(process.command), " (pid ", process.key.pid, ")");
}

}  // namespace mlbpf
