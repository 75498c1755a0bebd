#include "report/layout_text.h"

#include <span>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "analysis/inventories.h"
#include "base/printable.h"
#include "base/units.h"
#include "report/stack_text.h"

namespace mlbpf {
namespace {

using absl::StrAppend;

constexpr size_t kPinningSitesShown = 3;

std::string Describe(const Amount& amount) { return DescribeAmount(kMallocHeap, amount); }

std::string RenderPinned(const Process& process, const HeapLayout& layout, size_t most) {
  std::string text;
  for (const PinnedPages& pinned :
       std::span(layout.pinned).first(std::min(layout.pinned.size(), most))) {
    StrAppend(&text, "  ", DescribePinned(process, pinned), "\n");
  }
  return text;
}

std::string RenderFragmentation(const Process& process) {
  constexpr int64_t kFewArenas = 2;
  const Inventory& inventory = *process.inventory;
  const MemoryUse& memory = inventory.memory;
  std::string text =
      absl::StrCat("\nFRAGMENTED  ", FormatSize(memory.free_bytes), " free but resident");
  if (std::ranges::count(inventory.allocators, kGlibcAllocator) != 0 &&
      inventory.allocators.size() == 1) {
    StrAppend(&text, "; malloc_trim would give back ", FormatSize(memory.trimmable_bytes));
  }
  text += "\n";
  if (inventory.thread_arenas > kFewArenas &&
      2 * inventory.thread_arena_free_bytes > memory.free_bytes) {
    StrAppend(&text, "  ", FormatSize(inventory.thread_arena_free_bytes), " of it lies in ",
              FormatCount(inventory.thread_arenas),
              " arenas of threads, which do not share free memory. MALLOC_ARENA_MAX=2 limits their "
              "number.\n");
  }
  // After a late attach, the pages of older blocks would look almost empty too.
  const bool knows_pins =
      process.coverage == Coverage::kExact ||
      std::ranges::count(process.growth.parts, GrowthPlace::kAllocator, &GrowthPart::place) > 0;
  const auto layout = std::ranges::find(process.layouts, kMallocHeap, &HeapLayout::heap);
  return knows_pins && layout != process.layouts.end()
             ? text + RenderPinned(process, *layout, kPinningSitesShown)
             : text;
}

std::string RenderLayout(const Process& process, const HeapLayout& layout) {
  std::string text =
      absl::StrCat("\nLAYOUT  heap ", Printable(layout.heap), " holds ",
                   FormatSize(layout.resident_bytes), " resident for ", Describe(layout.live), "\n",
                   "  Pages with a live block: ", FormatSize(layout.occupied_bytes),
                   ". Largest gap: ", FormatSize(layout.largest_gap_bytes), ".\n");
  if (process.coverage != Coverage::kExact) {
    text += "  Blocks that mlbpf did not see may fill part of the rest.\n";
  }
  text += RenderPinned(process, layout, SIZE_MAX);
  for (const SizeClass& size_class : layout.size_classes) {
    absl::StrAppendFormat(&text, "  up to %-9s  %s\n", FormatSize(size_class.max_size),
                          Describe(size_class.live));
  }
  return text;
}

}  // namespace

std::string RenderLayouts(const Process& process, const ReportOptions& options) {
  std::string text =
      process.inventory && IsFragmented(*process.inventory) ? RenderFragmentation(process) : "";
  for (const HeapLayout& layout : process.layouts) {
    if (options.layout) text += RenderLayout(process, layout);
  }
  return text;
}

std::string DescribePinned(const Process& process, const PinnedPages& pinned) {
  return absl::StrCat(FormatSize(pinned.page_bytes), " of pages pinned by ", Describe(pinned.live),
                      " from ", Headline(*process.site(pinned.site).stack));
}

}  // namespace mlbpf
