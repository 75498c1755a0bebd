#include "report/layout_text.h"

#include <span>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "analysis/layout.h"
#include "base/printable.h"
#include "base/units.h"
#include "report/stack_text.h"

namespace mlbpf {
namespace {

using absl::StrAppend;

constexpr size_t kPinningSitesShown = 3;

std::string Describe(const Amount& amount) { return DescribeAmount(kMallocHeap, amount); }

std::string RenderLayout(const Process& process, const HeapLayout& layout, bool fragmented,
                         bool in_full) {
  std::string text = absl::StrCat(
      "\n", fragmented ? "FRAGMENTED" : "LAYOUT", "  heap ", Printable(layout.heap), " holds ",
      FormatSize(layout.resident_bytes), " resident for ", Describe(layout.live), "\n",
      "  Pages with a live block: ", FormatSize(layout.occupied_bytes),
      ". Largest gap: ", FormatSize(layout.largest_gap_bytes), ".\n");
  if (process.coverage != Coverage::kExact) {
    text += "  Blocks that mlbpf did not see may fill part of the rest.\n";
  }
  const size_t shown = std::min(layout.pinned.size(), in_full ? SIZE_MAX : kPinningSitesShown);
  for (const PinnedPages& pinned : std::span(layout.pinned).first(shown)) {
    StrAppend(&text, "  ", FormatSize(pinned.page_bytes), " of pages pinned by ",
              Describe(pinned.live), " from ", Headline(*process.site(pinned.site).stack), "\n");
  }
  if (!in_full) return text;
  for (const SizeClass& size_class : layout.size_classes) {
    absl::StrAppendFormat(&text, "  up to %-9s  %s\n", FormatSize(size_class.max_size),
                          Describe(size_class.live));
  }
  return text;
}

}  // namespace

std::string RenderLayouts(const Process& process, const ReportOptions& options) {
  // After a late attach, older blocks look like free memory. Only growth then proves that it is.
  const bool provable =
      process.coverage == Coverage::kExact ||
      std::ranges::count(process.growth.parts, GrowthPlace::kAllocator, &GrowthPart::place) > 0;
  std::string text;
  for (const HeapLayout& layout : process.layouts) {
    const bool fragmented = provable && IsFragmented(layout);
    if (fragmented || options.layout) {
      text += RenderLayout(process, layout, fragmented, options.layout);
    }
  }
  return text;
}

}  // namespace mlbpf
