#include "report/block_text.h"

#include <span>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "analysis/block_filter.h"
#include "base/printable.h"
#include "base/units.h"
#include "model/enum_names.h"
#include "report/memory_error_text.h"
#include "report/stack_text.h"

namespace mlbpf {
namespace {

bool Covers(const Process& process, const Block& block, uint64_t address) {
  if (block.address == address) return true;
  return address - block.address < block.size &&
         (block.site == kHiddenSite || CountsBytes(process.site(block.site).heap));
}

std::string Story(const Snapshot& snapshot, const Process& process, const Block& block,
                  const char* state, uint64_t address) {
  const bool hidden = block.site == kHiddenSite;
  std::string text = absl::StrCat(ProcessTitle(process), ": ", state, "  ",
                                  DescribeBlock(snapshot, process, block),
                                  hidden ? "" : HeapSuffix(process.site(block.site).heap), "\n");
  if (address != block.address) {
    absl::StrAppend(&text, "  ", FormatAddress(address), " is ",
                    FormatCount(address - block.address, "byte"), " inside it\n");
  }
  if (hidden) return text + "  Its stack was not kept, because of --min-size or --max-size.\n";
  return text + RenderStack(*process.site(block.site).stack, "  allocated     ");
}

}  // namespace

std::string RenderAddress(const Snapshot& snapshot, uint64_t address) {
  std::string text;
  const auto add = [&](const std::string& story) { text += (text.empty() ? "" : "\n") + story; };
  for (const Process& process : snapshot.processes) {
    for (const Block& block : process.blocks ? *process.blocks : std::span<const Block>()) {
      if (Covers(process, block, address)) add(Story(snapshot, process, block, "LIVE", address));
    }
    for (const FreedBlock& freed : process.freed_blocks) {
      if (!Covers(process, freed.block, address)) continue;
      add(Story(snapshot, process, freed.block, "FREED", address));
      if (freed.free_stack) text += RenderStack(*freed.free_stack, "  freed         ");
      absl::StrAppend(&text, "  It lived for ",
                      FormatTimeSpan(absl::Nanoseconds(freed.freed_ns - freed.block.born_ns)),
                      ".\n");
    }
    for (const MemoryError& finding : process.errors) {
      if (finding.address == address) add(RenderMemoryError(process, finding));
    }
  }
  return text;
}

std::string DescribeBlock(const Snapshot& snapshot, const Process& process, const Block& block) {
  const std::string heap = block.site == kHiddenSite ? kMallocHeap : process.site(block.site).heap;
  std::string text;
  if (heap == kFdHeap) {
    const auto target = process.descriptor_targets.find(block.address);
    text = absl::StrCat("fd ", block.address);
    if (target != process.descriptor_targets.end()) text += " -> " + Printable(target->second);
  } else {
    text = absl::StrCat(
        FormatAddress(block.address), ", ",
        CountsBytes(heap) ? FormatCount(block.size, "byte") : "weight " + FormatCount(block.size));
  }
  absl::StrAppend(&text, ", age ", FormatTimeSpan(AgeOf(block, snapshot)), ", thread ",
                  uint32_t{block.thread});
  if (block.verdict != Verdict::kUnjudged) {
    absl::StrAppend(&text, ", ", absl::StrReplaceAll(NameOf(block.verdict), {{"_", " "}}));
  }
  return text;
}

}  // namespace mlbpf
