#include "target/memory_areas.h"

#include <algorithm>
#include <cstdlib>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_split.h"

namespace mlbpf {
namespace {

uint64_t WrittenPagesIn(absl::string_view smaps_line) {
  for (const absl::string_view field :
       {"Anonymous:", "Swap:", "Private_Hugetlb:", "Shared_Hugetlb:"}) {
    if (smaps_line[0] != field[0] || !absl::StartsWith(smaps_line, field)) continue;
    return std::strtoull(smaps_line.data() + field.size(), nullptr, 10) * 1024 / PageSize();
  }
  return 0;
}

bool IsNameless(const std::string& path) {
  return path == "/dev/zero" || path == "/secretmem" || path.starts_with("/memfd:") ||
         path.starts_with("/SYSV") || path.starts_with("[anon_shmem:");
}

// Shared memory has no file that anyone else wrote, so it counts even while it is read-only.
bool SharedMayHoldPointers(const Mapping& mapping) {
  const std::string& path = mapping.path;
  if (path.starts_with("anon_inode:") || path == "/[aio]") return false;
  return mapping.writable || IsNameless(path);
}

void NoteWrittenPages(MemoryArea& area) {
  // The only written pages of a file's code are those that carry probes.
  const bool is_code = area.inode != 0 && area.executable && !area.writable;
  if (!area.shared && !is_code) area.may_hold_pointers = true;
}

absl::Status FindWrittenAreas(const PageMap& page_map, std::vector<MemoryArea>& areas) {
  // The kernel refuses to search its own half of the addresses, where [vsyscall] lies.
  const auto last = std::find_if(areas.rbegin(), areas.rend(),
                                 [](const MemoryArea& area) { return area.range.end >> 63 == 0; });
  if (last == areas.rend()) return ProcessEnded();
  auto next = areas.begin();
  return page_map.ForEachWrittenRun({0, last->range.end}, [&](AddressRange run) {
    uint64_t decided = run.end;
    for (; next != areas.end() && next->range.start < run.end; ++next) {
      if (!next->range.Overlaps(run)) continue;
      NoteWrittenPages(*next);
      decided = std::max(decided, next->range.end);
    }
    return decided;
  });
}

}  // namespace

bool IsSharedMemory(const Mapping& mapping) {
  return mapping.shared && (IsNameless(mapping.path) || mapping.path.starts_with("/dev/shm/"));
}

const MemoryArea* FindArea(const std::vector<MemoryArea>& areas, uint64_t address) {
  const auto area = std::ranges::upper_bound(areas, address, {},
                                             [](const MemoryArea& one) { return one.range.end; });
  return area != areas.end() && area->range.Contains(address) ? &*area : nullptr;
}

absl::StatusOr<std::vector<MemoryArea>> ReadMemoryAreas(const ProcessDir& process,
                                                        const PageMap& page_map) {
  // smaps is fifteen times as long, but without skipping only it tells which areas are untouched.
  const std::string name = page_map.can_skip() ? "maps" : "smaps";
  ASSIGN_OR_RETURN(const std::string text, process.Read(name));
  std::vector<MemoryArea> areas;
  for (absl::string_view line : absl::StrSplit(text, '\n', absl::SkipEmpty())) {
    if (!absl::ascii_isupper(line[0])) {
      std::optional<Mapping> mapping = ParseMapping(line);
      if (!mapping) return absl::DataLossError("unexpected line in " + process.Path(name));
      // A mapping that changes while the file is read can be listed again.
      while (!areas.empty() && areas.back().range.start >= mapping->range.start) areas.pop_back();
      if (!areas.empty()) {
        areas.back().range.end = std::min(areas.back().range.end, mapping->range.start);
      }
      areas.push_back({*mapping, mapping->shared && SharedMayHoldPointers(*mapping)});
    } else if (const uint64_t pages = WrittenPagesIn(line); pages != 0 && !areas.empty()) {
      areas.back().written_pages += pages;
      NoteWrittenPages(areas.back());
    }
  }
  if (areas.empty()) return ProcessEnded();
  if (page_map.can_skip()) RETURN_IF_ERROR(FindWrittenAreas(page_map, areas));
  return areas;
}

}  // namespace mlbpf
