#include "runtimes/go.h"

#include <elf.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <map>
#include <optional>

#include "model/runtime.h"
#include "runtimes/runtimes.h"
#include "target/process_memory.h"
#include "target/raw_reader.h"

namespace mlbpf {
namespace {

constexpr uint64_t kDefaultGoRate = 512 << 10;
constexpr size_t kMostGoRecords = 1 << 16;
constexpr uint64_t kDeepestGoStack = 1100;
constexpr uint64_t kMostGoGlobals = 16 << 20;

struct GoRecord {
  uint64_t next = 0;
  uint64_t size = 0;
  std::vector<uint64_t> stack;
  uint64_t allocs = 0;
  uint64_t frees = 0;
};

std::vector<uint64_t> ReadGoWords(TargetMemory& memory, uint64_t address, uint64_t count) {
  std::string bytes;
  while (bytes.size() < 8 * count) {
    const std::string more =
        ReadRawBytes(memory, {}, address + bytes.size(), 8 * count - bytes.size());
    if (more.empty()) break;
    bytes += more;
  }
  std::vector<uint64_t> words(count);
  std::memcpy(words.data(), bytes.data(), bytes.size());
  return words;
}

// A record holds a hash of its stack and size, so nothing else passes for one.
std::optional<GoRecord> ReadGoRecord(TargetMemory& memory, uint64_t address) {
  enum { kNext = 1, kKind, kHash, kSize, kDepth, kHeaderWords };
  constexpr uint64_t kOfMemory = 1;
  const std::vector<uint64_t> header = ReadGoWords(memory, address, kHeaderWords);
  if (header[kKind] != kOfMemory || header[kDepth] > kDeepestGoStack || header[kSize] == 0)
    return std::nullopt;
  std::vector<uint64_t> words =
      ReadGoWords(memory, address + uint64_t{8} * kHeaderWords, header[kDepth] + 2);
  GoRecord record = {header[kNext],
                     header[kSize],
                     {words.begin(), words.end() - 2},
                     words.end()[-2],
                     words.back()};
  words.pop_back();
  words.back() = record.size;
  uint64_t hash = 0;
  for (const uint64_t word : words) {
    hash = (hash + word) * 1025;
    hash ^= hash >> 6;
  }
  hash *= 9;
  return (hash ^ hash >> 11) == header[kHash] ? std::optional(record) : std::nullopt;
}

// The list's variable starts out as zero, and a stripped program has no symbol for it.
uint64_t FindGoRecords(TargetMemory& memory, const LoadedCode& go) {
  for (const LoadSegment& segment : go.file->summary().segments) {
    if (!segment.writable) continue;
    const uint64_t start = (go.bias + segment.range.start + segment.file_size) & -8;
    const std::vector<uint64_t> words = ReadGoWords(
        memory, start,
        std::min(segment.range.size() - std::min(segment.file_size, segment.range.size()),
                 kMostGoGlobals) /
            8);
    for (size_t i = 0; i < words.size(); ++i) {
      const MemoryArea* area = words[i] % 8 == 0 ? FindArea(memory.areas(), words[i]) : nullptr;
      if (area != nullptr && area->inode == 0 && ReadGoRecord(memory, words[i]))
        return start + 8 * i;
    }
  }
  return 0;
}

// runtime.MemProfileRate is one of the few variables that start out as the default.
std::vector<uint64_t> FindGoRateCandidates(const LoadedCode& go) {
  std::vector<uint64_t> addresses;
  for (const LoadSegment& segment : go.file->summary().segments) {
    if (!segment.writable) continue;
    const std::string data = go.file->InitialBytes(
        {segment.range.start, segment.range.start + std::min(segment.file_size, kMostGoGlobals)});
    for (size_t at = 0; at + 8 <= data.size(); at += 8) {
      if (std::memcmp(&data[at], &kDefaultGoRate, 8) == 0)
        addresses.push_back(go.bias + segment.range.start + at);
    }
  }
  return addresses;
}

uint64_t ReadGoRate(TargetMemory& memory, const std::vector<uint64_t>& candidates) {
  for (const uint64_t address : candidates) {
    const uint64_t now = memory.ReadWord(address, 8).value_or(kDefaultGoRate);
    if (now != kDefaultGoRate) return now;
  }
  return kDefaultGoRate;
}

// Some versions list an address for each inlined call. The frame's own names have those already.
RawStack GoStackOf(const std::vector<uint64_t>& addresses, const CodeMap& code,
                   const LoadedCode& go) {
  constexpr uint64_t kNearby = 64 << 10;
  RawStack stack;
  for (const uint64_t address : addresses) {
    const RawFrame frame = code.FrameAt(address);
    const std::string call = go.file->Bytes({frame.offset - 5, frame.offset});
    const bool follows_call =
        call.size() != 5 || call[0] == '\xe8' || call[3] == '\xff' || call[2] == '\xff';
    if (follows_call || stack.frames.empty() ||
        stack.frames.back().offset - frame.offset + kNearby > 2 * kNearby)
      stack.frames.push_back(frame);
  }
  return stack;
}

}  // namespace

std::vector<GoSite> GoProfile::Read(const ProcessDir& thread, const CodeMap& code) {
  const RuntimeFile go = FindRuntime(code.code());
  if (go.name != kGo || go.code->file->summary().machine != EM_X86_64) return {};
  ScanMemory scan;
  const absl::StatusOr<std::unique_ptr<ProcessMemory>> opened = ProcessMemory::Open(thread, scan);
  if (!opened.ok()) return {};
  TargetMemory& memory = **opened;
  if (!rate_candidates_) rate_candidates_ = FindGoRateCandidates(*go.code);
  const auto rate = static_cast<double>(ReadGoRate(memory, *rate_candidates_));
  if (rate != 0 && list_ == 0) list_ = FindGoRecords(memory, *go.code);
  if (rate == 0 || list_ == 0) return {};

  std::map<std::vector<uint64_t>, GoSite> by_stack;
  std::optional<GoRecord> record = ReadGoRecord(memory, memory.ReadWord(list_, 8).value_or(0));
  for (size_t count = 0; record && count < kMostGoRecords;
       ++count, record = ReadGoRecord(memory, record->next)) {
    if (record->allocs <= record->frees) continue;
    const auto size = static_cast<double>(record->size);
    const auto estimate = [&](uint64_t samples) {
      const double blocks =
          static_cast<double>(samples) / (rate <= 1 ? 1 : -std::expm1(-size / rate));
      return blocks * size < 0x1p46 ? Amount{std::llround(blocks), std::llround(blocks * size)}
                                    : Amount();
    };
    GoSite& site = by_stack[record->stack];
    site.live += estimate(record->allocs - record->frees);
    site.allocated += estimate(record->allocs);
  }
  std::vector<std::pair<std::vector<uint64_t>, GoSite>> ranked(by_stack.begin(), by_stack.end());
  std::ranges::stable_sort(ranked, std::greater(),
                           [](const auto& entry) { return entry.second.live.bytes; });
  ranked.resize(std::min(ranked.size(), kMostSites));
  std::vector<GoSite> sites;
  for (const auto& [addresses, site] : ranked)
    sites.push_back({GoStackOf(addresses, code, *go.code), site.live, site.allocated});
  return sites;
}

Site GoSite::With(StackRef named) const {
  return {.heap = kGoHeap,
          .stack = std::move(named),
          .allocs = allocated.blocks,
          .frees = allocated.blocks - live.blocks,
          .allocated_bytes = allocated.bytes,
          .live = live,
          .estimated = true};
}

}  // namespace mlbpf
