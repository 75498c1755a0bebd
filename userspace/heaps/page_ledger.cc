#include "heaps/page_ledger.h"

#include <algorithm>
#include <array>
#include <cstdint>
#include <functional>
#include <map>
#include <span>
#include <utility>
#include <vector>

#include "base/status.h"
#include "bpf/abi.h"
#include "heaps/stack_table.h"
#include "model/site.h"
#include "model/stack.h"
#include "probes/events.h"
#include "probes/fault_recorder.h"
#include "probes/probe_engine.h"
#include "proc/process_dir.h"
#include "target/libc_symbols.h"
#include "target/object_file.h"
#include "target/page_map.h"

namespace mlbpf {
namespace {

constexpr uint64_t kHugeBytes = PageMap::kWindowPages * abi::kPageBytes;

// Only root sees the frames. One fault brings in all of a transparent huge page.
bool IsHugePage(std::span<const PageEntry> table) {
  const uint64_t first = table.front().frame();
  return first != 0 && first % table.size() == 0 && table.front().present() &&
         table.back().present() && table.back().frame() == first + table.size() - 1;
}

void DropFreedPages(const ProcessDir& thread, std::vector<PageTouch>& touches) {
  const absl::StatusOr<PageMap> map = PageMap::Open(thread);
  if (!map.ok()) return;
  std::array<PageEntry, PageMap::kWindowPages> table;
  for (auto first = touches.begin(), end = first; first != touches.end(); first = end) {
    const uint64_t start = first->address & -kHugeBytes;
    end = std::find_if(first, touches.end(),
                       [&](const PageTouch& touch) { return touch.address - start >= kHugeBytes; });
    // A process that has gone keeps the pages that it last had.
    if (!map->Read(start, absl::MakeSpan(table)).ok()) break;
    if (IsHugePage(table)) {
      const auto latest = std::ranges::max_element(first, end, {}, &PageTouch::time_ns);
      for (PageTouch& touch : std::span(first, end))
        touch.pages = &touch == &*latest ? PageMap::kWindowPages : 0;
    }
    for (PageTouch& touch : std::span(first, end)) {
      if (!table[(touch.address - start) / abi::kPageBytes].written()) touch.pages = 0;
    }
  }
  std::erase_if(touches, [](const PageTouch& touch) { return touch.pages == 0; });
}

// The older half goes first, since a walk may yet need the newer.
void ThinTouches(std::vector<PageTouch>& touches) {
  std::vector<uint64_t> times;
  for (const PageTouch& touch : touches) {
    if (touch.pages == 1) times.push_back(touch.time_ns);
  }
  if (times.empty()) return;
  const auto middle = times.begin() + std::ssize(times) / 2;
  std::ranges::nth_element(times, middle);
  for (PageTouch& touch : touches) {
    if (touch.pages != 1 || touch.time_ns > *middle) continue;
    touch.pages =
        touch.address / abi::kPageBytes % abi::kPagesPerSample == 0 ? abi::kPagesPerSample : 0;
  }
  std::erase_if(touches, [](const PageTouch& touch) { return touch.pages == 0; });
}

}  // namespace

std::vector<PageTouch> PruneTouches(const ProcessDir& thread, std::vector<PageTouch> touches,
                                    size_t most) {
  std::ranges::sort(
      touches, {}, [](const PageTouch& touch) { return std::pair(touch.address, ~touch.time_ns); });
  const auto is_same = [](const PageTouch& one, const PageTouch& other) {
    return one.address == other.address;
  };
  touches.erase(std::unique(touches.begin(), touches.end(), is_same), touches.end());
  DropFreedPages(thread, touches);
  if (touches.size() > most) ThinTouches(touches);
  touches.shrink_to_fit();
  return touches;
}

StackRef StackOfFault(ProbeEngine& engine, StackTable& stacks, StackId id) {
  return stacks.GetAbove(id, [&](ObjectFile& file) {
    if (file.summary().soname.empty()) return false;
    return file.Symbol(kLibcStart) || file.IsCalled("stdc++") || file.IsCalled("c++") ||
           (file.has_contents() && engine.planner().Plan(file).is_allocator_library);
  });
}

std::vector<Site> PageSites(ProbeEngine& engine, StackTable& stacks,
                            std::span<const PageTouch> touches, size_t most) {
  std::map<StackId, int64_t> pages;
  for (const PageTouch& touch : touches) pages[touch.stack] += touch.pages;
  std::vector<std::pair<StackId, int64_t>> ranked(pages.begin(), pages.end());
  std::ranges::stable_sort(ranked, std::greater(), [](const auto& entry) { return entry.second; });

  std::vector<Site> sites;
  std::map<StackRef, size_t> positions;
  for (const auto& [id, count] : ranked) {
    // Each stack that is asked for costs the naming of its frames.
    if (sites.size() == most) break;
    const auto [entry, is_new] =
        positions.try_emplace(StackOfFault(engine, stacks, id), sites.size());
    if (is_new) sites.push_back({.heap = kPagesHeap, .stack = entry->first, .estimated = true});
    Site& site = sites[entry->second];
    site.live += {count, count * abi::kPageBytes};
    site.allocs = site.live.blocks;
    site.allocated_bytes = site.live.bytes;
  }
  std::ranges::stable_sort(sites, std::greater(), [](const Site& site) { return site.live.bytes; });
  return sites;
}

}  // namespace mlbpf
