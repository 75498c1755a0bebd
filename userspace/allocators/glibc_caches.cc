#include "allocators/glibc_caches.h"

#include <algorithm>
#include <bit>

#include "absl/container/flat_hash_map.h"
#include "base/address_range.h"

namespace mlbpf {
namespace {

constexpr int kListTries = 4;
constexpr int kLinkShift = 12;
constexpr size_t kMostTables = 1 << 16;

}  // namespace

GlibcCaches::GlibcCaches(const GlibcArenas& arenas, uint64_t word_size)
    : arenas_(arenas), word_(word_size) {
  // Counts were bytes before glibc 2.30, and 2.42 added bins for large chunks.
  for (const Table table : {Table{0, 64, 1}, Table{0, 64, 2}, Table{0, 76, 2}}) {
    const uint64_t bytes = table.bins * (table.count_size + word_) + word_;
    layouts_.emplace_back((bytes + arenas.alignment() - 1) & -arenas.alignment(), table);
  }
  smallest_table_ = layouts_.front().first;
}

bool GlibcCaches::IsInHeap(uint64_t chunk) const {
  const auto run = std::ranges::upper_bound(*runs_, chunk, {},
                                            [](const ChunkRun& one) { return one.range.end; });
  return ((chunk + 2 * word_) & (arenas_.alignment() - 1)) == 0 && run != runs_->end() &&
         run->range.Contains(chunk);
}

// A fastbin's links lead to chunks, and a cache's to their data. A list must end with a null link.
bool GlibcCaches::Follow(HeapMemory& memory, uint64_t head, bool is_fast, bool is_masked) {
  const uint64_t data_offset = is_fast ? 0 : 2 * word_;
  const size_t before = listed_.size();
  const uint64_t size = SizeOf(memory, head - data_offset);
  uint64_t landmark = 0;
  for (uint64_t next = head; next != 0;) {
    const uint64_t chunk = next - data_offset;
    if (chunk == landmark || !IsInHeap(chunk) || (is_fast && SizeOf(memory, chunk) != size)) {
      listed_.resize(before);
      return false;
    }
    const uint64_t data = chunk + 2 * word_;
    listed_.push_back({chunk, memory.Word(data), is_fast});
    if (std::has_single_bit(listed_.size() - before)) landmark = chunk;
    next = listed_.back().link ^ (is_masked ? data >> kLinkShift : 0);
  }
  masks_links_ = is_masked;
  return true;
}

bool GlibcCaches::AddList(HeapMemory& memory, uint64_t head, bool is_fast) {
  for (int tries = 0; tries < kListTries; ++tries) {
    const uint64_t first = memory.Word(head);
    // The word before the first fastbin is a flag.
    if (first < HeapMemory::kPage || Follow(memory, first, is_fast, masks_links_) ||
        Follow(memory, first, is_fast, !masks_links_)) {
      return true;
    }
    memory.Refresh();
  }
  return false;
}

// A block of the program's could have the shape of a table, but not its links or its key. Before
// links were masked, the key was the table's address.
bool GlibcCaches::AddTable(HeapMemory& memory, const Table& table) {
  const size_t before = listed_.size();
  const bool masked_before = masks_links_;
  memory.Refresh();
  for (uint64_t bin = 0; bin < table.bins; ++bin) {
    AddList(memory, table.address + table.bins * table.count_size + bin * word_, /*is_fast=*/false);
  }
  absl::flat_hash_map<uint64_t, size_t> keys;
  for (size_t i = before; i < listed_.size(); ++i)
    ++keys[memory.Word(listed_[i].chunk + 3 * word_)];
  keys.erase(0);
  for (const auto& [key, count] : keys) {
    if (2 * count <= listed_.size() - before || (key != table.address && !masks_links_)) continue;
    // A chunk can be handed out and filled between two reads, but not many with the same word.
    key_is_table_ = key == table.address;
    if (!key_is_table_ && (key_ == 0 || count > 2)) key_ = key;
    return true;
  }
  listed_.resize(before);
  masks_links_ = masked_before;
  return false;
}

void GlibcCaches::BeginPass(HeapMemory& memory, const std::vector<uint64_t>& arenas,
                            const std::vector<ChunkRun>& runs) {
  runs_ = &runs;
  listed_.clear();
  next_ = next_chunk_ = 0;
  tables_.clear();
  torn_fastbins_.clear();
  for (const Table& table : std::exchange(candidates_, {})) {
    if (AddTable(memory, table)) tables_.insert(table.address);
  }
  for (const uint64_t arena : arenas) {
    const AddressRange heads = arenas_.Fastbins(arena);
    for (uint64_t head = heads.start; head < heads.end; head += word_) {
      if (!AddList(memory, head, /*is_fast=*/true)) {
        torn_fastbins_.emplace(arena, SizeOf(memory, memory.Word(head)));
      }
    }
  }
  std::ranges::sort(listed_, {}, &Listed::chunk);
}

// All empty bins have the same count, which is zero until glibc 2.42 counts the free slots instead.
std::optional<int> GlibcCaches::CountUsedBins(HeapMemory& memory, const Table& table) const {
  constexpr int kMostChangingBins = 4;
  const uint64_t heads = table.address + table.bins * table.count_size;
  std::optional<uint64_t> empty_count;
  int used = 0;
  int odd = 0;
  for (uint64_t bin = table.bins; bin-- > 0;) {
    if (const uint64_t head = memory.Word(heads + bin * word_); head != 0) {
      if (!IsInHeap(head - 2 * word_) && ++odd > kMostChangingBins) return std::nullopt;
      ++used;
      continue;
    }
    const uint64_t count = memory.Number(table.address + bin * table.count_size, table.count_size);
    if (!empty_count) empty_count = count;
    if (count != *empty_count && ++odd > kMostChangingBins) return std::nullopt;
  }
  return used;
}

bool GlibcCaches::IsTable(HeapMemory& memory, const ChunkRun& run, uint64_t chunk, uint64_t size) {
  for (auto [table_size, table] : layouts_) {
    // A chunk keeps a remainder that is too small to be one itself.
    if (size - table_size > 2 * word_) continue;
    table.address = chunk + 2 * word_;
    const std::optional<int> used = CountUsedBins(memory, table);
    if (!used) return false;
    if (*used > 0 && candidates_.size() < kMostTables) candidates_.push_back(table);
    // A thread makes its table before its first block.
    return *used == 0 ? chunk == run.range.start : tables_.contains(table.address);
  }
  return false;
}

SpanKind GlibcCaches::Examine(HeapMemory& memory, const ChunkRun& run, uint64_t chunk,
                              uint64_t size) {
  const uint64_t data = chunk + 2 * word_;
  const uint64_t link = memory.Word(data);
  const uint64_t key = memory.Word(data + word_);
  // An overrun with one small number leaves a row of what look like chunks.
  if (link == key && key == memory.Word(chunk + word_)) return SpanKind::kUnwalked;
  const auto has_key = [&] {
    return key != 0 && (key_is_table_ ? tables_.contains(key) : key == key_);
  };
  const auto has_link = [&](uint64_t offset) {
    const uint64_t next = link ^ (masks_links_ ? data >> kLinkShift : 0);
    return next == 0 || IsInHeap(next - offset);
  };
  while (next_ < listed_.size() && listed_[next_].chunk < chunk) ++next_;
  if (!key_is_table_ && torn_fastbins_.empty())
    next_chunk_ = next_ < listed_.size() ? listed_[next_].chunk : UINT64_MAX;
  if (next_ < listed_.size() && listed_[next_].chunk == chunk) {
    const Listed& listed = listed_[next_];
    if (listed.is_fast && link == listed.link) return SpanKind::kTrimmable;
    if (!listed.is_fast && has_key()) return SpanKind::kFree;
  }
  if ((has_key() && has_link(2 * word_)) ||
      (!torn_fastbins_.empty() && torn_fastbins_.contains({run.arena, size}) && has_link(0))) {
    return SpanKind::kChanging;
  }
  return IsTable(memory, run, chunk, size) ? SpanKind::kRecords : SpanKind::kBlock;
}

}  // namespace mlbpf
