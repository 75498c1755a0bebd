#include "proc/segments.h"

#include "absl/strings/ascii.h"
#include "absl/strings/str_split.h"
#include "proc/counters.h"

namespace mlbpf {
namespace {

// glibc reserves each further arena at a multiple of its largest size, and opens it from the start.
constexpr uint64_t kArenaSize64 = 64 << 20;
constexpr uint64_t kArenaSize32 = 1 << 20;
constexpr uint64_t kLargestGuard = 64 << 10;

bool IsAnonymous(const Mapping& mapping) { return mapping.inode == 0 && !mapping.shared; }
bool IsAccessible(const Mapping& mapping) {
  return mapping.readable || mapping.writable || mapping.executable;
}
bool IsReserve(const Mapping& mapping) { return IsAnonymous(mapping) && !IsAccessible(mapping); }

bool IsArena(const Mapping& mapping, const Mapping* next, uint64_t arena_size) {
  if (mapping.range.start % arena_size != 0) return false;
  if (mapping.range.end % arena_size == 0) return true;
  return next && IsReserve(*next) && next->range.start == mapping.range.end &&
         next->range.end % arena_size == 0;
}

// A thread's stack has no name, but its library puts a small guard directly below it.
bool IsThreadStack(const Mapping& mapping, const Mapping* previous) {
  return previous && IsReserve(*previous) && previous->range.end == mapping.range.start &&
         previous->range.size() <= kLargestGuard;
}

// A file's zeroed variables follow it without a name.
bool IsPlaced(const Mapping& mapping, const Mapping* previous, uint64_t vdso) {
  constexpr uint64_t kKernelsChoice = uint64_t{1} << 42;
  return mapping.range.end + kKernelsChoice < vdso &&
         !(previous && previous->inode != 0 && previous->range.end == mapping.range.start);
}

SegmentKind KindOf(const std::vector<Segment>& segments, size_t index, uint64_t vdso) {
  const Mapping& mapping = segments[index].mapping;
  if (!IsAccessible(mapping)) return SegmentKind::kInaccessible;
  if (mapping.path == "[heap]") return SegmentKind::kHeap;
  if (mapping.path == "[stack]") return SegmentKind::kStack;
  if (!IsAnonymous(mapping) || !mapping.writable) return SegmentKind::kMapping;

  const Mapping* previous = index > 0 ? &segments[index - 1].mapping : nullptr;
  if (IsPlaced(mapping, previous, vdso)) return SegmentKind::kPlaced;
  const bool wide = segments.back().mapping.range.start > UINT32_MAX;
  const Mapping* next = index + 1 < segments.size() ? &segments[index + 1].mapping : nullptr;
  if (IsArena(mapping, next, wide ? kArenaSize64 : kArenaSize32)) return SegmentKind::kHeap;
  return IsThreadStack(mapping, previous) ? SegmentKind::kStack : SegmentKind::kMapping;
}

void AddCounter(absl::string_view line, Segment& segment) {
  const auto [name, value] = ParseCounter(line);
  if (name == "Rss") segment.rss_bytes = value;
  if (name == "Pss") segment.pss_bytes = value;
  if (name == "Private_Clean" || name == "Private_Dirty") segment.private_bytes += value;
  if (name == "Anonymous") segment.anon_bytes = value;
  if (name == "Swap") segment.swap_bytes = value;
}

}  // namespace

absl::StatusOr<std::vector<Segment>> ReadSegments(const ProcessDir& process) {
  ASSIGN_OR_RETURN(const std::string text, process.Read("smaps"));
  std::vector<Segment> segments;
  for (absl::string_view line : absl::StrSplit(text, '\n', absl::SkipEmpty())) {
    // Addresses are in lower case, and every counter's name starts with a capital.
    if (absl::ascii_isupper(line.front()) && !segments.empty()) {
      AddCounter(line, segments.back());
    } else if (std::optional<Mapping> mapping = ParseMapping(line)) {
      segments.push_back({.mapping = *std::move(mapping)});
    } else {
      return absl::DataLossError("unexpected line in " + process.Path("smaps"));
    }
  }
  uint64_t vdso = 0;
  for (const Segment& segment : segments) {
    if (segment.mapping.path == "[vdso]") vdso = segment.mapping.range.start;
  }
  for (size_t i = 0; i < segments.size(); ++i) segments[i].kind = KindOf(segments, i, vdso);
  return segments;
}

}  // namespace mlbpf
