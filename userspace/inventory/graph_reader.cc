#include "inventory/graph_reader.h"

#include <algorithm>

#include "inventory/block_contents.h"
#include "scan/memory_pass.h"

namespace mlbpf {

GraphReader::GraphReader(HeapGraph& graph, RootTable& roots, TypeFinder& types,
                         const Options& options)
    : graph_(graph),
      roots_(roots),
      types_(types),
      options_(options),
      word_(options.platform.word_size),
      index_(BlockTable::View{&graph.blocks, graph.listed}),
      next_new_(graph.listed),
      zone_shift_(word_ == 8 ? 30 : 22) {
  // A new block may lie in the next zone.
  uint64_t last = UINT64_MAX;
  for (BlockNumber block = 0; block < graph.listed; ++block) {
    const auto [address, size] = graph.blocks[block];
    const uint64_t end = std::min((address + size) >> zone_shift_, kZones - 2);
    if (std::exchange(last, end) == end) continue;
    for (uint64_t zone = std::max<uint64_t>(address >> zone_shift_, 1) - 1; zone <= end + 1; ++zone)
      zones_[zone] = true;
  }
}

void GraphReader::NoteSpans(absl::Span<const HeapSpan> spans) {
  BlockTable& blocks = graph_.blocks;
  for (const HeapSpan& span : spans) {
    bool is_new = span.kind == SpanKind::kBlock;
    for (; next_span_block_ < graph_.listed; ++next_span_block_) {
      const auto [address, size] = blocks[next_span_block_];
      if (address > span.range.start && address >= span.range.end) break;
      if (!Confirms(span, {address, address + size})) continue;
      graph_.states[next_span_block_].reach = BlockState::kUnreached;
      is_new = false;
    }
    if (is_new &&
        blocks.size() < std::min(graph_.listed + graph_.room_for_new(), PointerLists::kMaxBlocks) &&
        blocks.Add(span.range)) {
      graph_.states.push_back({.reach = BlockState::kUnreached});
    }
  }
}

// Reads the blocks from `next` up to `last` that lie in the range, and passes the rest of it to
// `read_gap`.
void GraphReader::ReadBlocks(BlockNumber& next, size_t last, AddressRange range,
                             const uint8_t* bytes, auto read_gap) {
  const auto at = [&](uint64_t address) { return bytes + (address - range.start); };
  uint64_t done = range.start;
  for (; next < last; ++next) {
    const auto [address, size] = graph_.blocks[next];
    if (address >= range.end) break;
    const AddressRange part = {std::max(address, range.start),
                               std::min((address + size) & -word_, range.end)};
    if (part.start < part.end && graph_.states[next].reach != BlockState::kGone) {
      if (done < part.start) read_gap({done, part.start}, at(done));
      ReadBlock(next, part, at(part.start));
      done = part.end;
    }
    if (address + size > range.end) break;
  }
  if (done < range.end) read_gap({done, range.end}, at(done));
}

void GraphReader::Read(const Region& region, uint64_t start, absl::Span<const uint8_t> bytes) {
  region_ = &region;
  const auto read_root = [&](AddressRange range, const uint8_t* first) {
    if (region.kind == RootKind::kNone) return;
    word_ == 8 ? ReadWords<uint64_t>(range, first, kNoBlock)
               : ReadWords<uint32_t>(range, first, kNoBlock);
  };
  ReadBlocks(next_, graph_.listed, {start, start + (bytes.size() & -word_)}, bytes.data(),
             [&](AddressRange range, const uint8_t* first) {
               ReadBlocks(next_new_, graph_.blocks.size(), range, first, read_root);
             });
  Flush();
}

template <typename Word>
std::pair<uint64_t, uint64_t> GraphReader::ReadWords(AddressRange range, const uint8_t* bytes,
                                                     BlockNumber from) {
  const int shift = zone_shift_;
  uint64_t used = 0;
  uint64_t pointers = 0;
  for (uint64_t offset = 0; offset < range.size(); offset += sizeof(Word)) {
    const uint64_t word = LoadWord(bytes + offset, sizeof(Word));
    used += word != 0;
    if (word >= HeapMemory::kPage && zones_[word >> shift & (kZones - 1)])
      pointers += Queue(word, range.start + offset, from);
  }
  return {used, pointers};
}

// A block that is cut between pieces comes here once for each part.
void GraphReader::ReadBlock(BlockNumber block, AddressRange range, const uint8_t* bytes) {
  constexpr uint64_t kFewestPointers = 4;
  const auto [used, pointers] = word_ == 8 ? ReadWords<uint64_t>(range, bytes, block)
                                           : ReadWords<uint32_t>(range, bytes, block);
  const auto [address, size] = graph_.blocks[block];
  for (uint64_t offset = 0; options_.uses_offsets && offset < range.size(); offset += word_) {
    const uint64_t target =
        (address + LoadWord(bytes + offset, word_)) & UINT64_MAX >> (64 - 8 * word_);
    if (target != address && index_.span().Contains(target))
      Queue(target, range.start + offset, block, /*is_distance=*/true);
  }
  BlockKind kind = graph_.blocks.KindOf(block);
  if (range.start == address) {
    const BlockContents contents = ReadContents({bytes, static_cast<size_t>(range.size())}, size,
                                                options_.platform, index_.span(), types_);
    kind = {size, contents.shape, contents.type};
    graph_.states[block].takes_second_word = contents.takes_second_word;
    graph_.states[block].takes_later_word = contents.takes_later_word;
  }
  // Python points to what follows the prefix of an object, and of some of its tables.
  if (range.start == address && options_.python != nullptr) {
    const uint32_t type = options_.python->TypeOf(
        {address, address + size}, {bytes, static_cast<size_t>(range.size())}, types_);
    if (type != 0) kind = {size, Shape::kObject, type};
    graph_.states[block].takes_later_word = graph_.states[block].takes_second_word = true;
  }
  const bool is_plain =
      kind.type == 0 && (kind.shape == Shape::kNone ||
                         (kind.shape == Shape::kMapNode && pointers > 4 * kFewestPointers));
  if (is_plain && pointers >= kFewestPointers && 8 * pointers >= 7 * used)
    kind.shape = Shape::kPointers;
  if (kind != graph_.blocks.KindOf(block)) graph_.blocks.SetKind(block, kind);
}

void GraphReader::Finish(const std::vector<HeldWords>& held) {
  region_ = nullptr;
  for (const HeldWords& source : held) {
    held_root_ = roots_.RootOf(source.kind, source.name);
    for (const uint64_t word : source.words) Queue(word, 0, kNoBlock);
    Flush();
  }
  AddDeferred();
}

// What cannot wait for lack of room only costs a new block its place among the holders.
void GraphReader::Defer(uint64_t word, uint64_t address, BlockNumber from) {
  if (!graph_.has_holders || (word & (word_ - 1)) != 0 || guesses_ == graph_.room_for_new()) return;
  const RootNumber root = from == kNoBlock ? RootAt(address) : 0;
  if (from == kNoBlock && roots_[root].rank == RootRank::kOther) return;
  ++guesses_;
  deferred_.push_back({word, from, root});
}

void GraphReader::AddDeferred() {
  graph_.pointers.Resize(graph_.blocks.size());
  std::ranges::stable_sort(deferred_, {}, &Deferred::from);
  BlockNumber open = kNoBlock;
  for (const auto& [word, from, root] : deferred_) {
    const uint64_t pointer = word & kUntagged;
    BlockNumber to = graph_.blocks.Find(pointer, graph_.listed, graph_.blocks.size());
    if (to == kNoBlock && from != kNoBlock && from >= graph_.listed) to = ListedBlockAt(pointer);
    if (to == kNoBlock || to == from) continue;
    const PointerKind kind = KindAt(word, to);
    if (from == kNoBlock) {
      graph_.seeds.push_back({to, static_cast<uint32_t>(kind), root});
    } else {
      if (std::exchange(open, from) != from) graph_.pointers.Reopen(from);
      graph_.pointers.Add(from, to, kind);
    }
  }
  const RootNumber other = roots_.RootOf(RootKind::kMapping, "");
  for (BlockNumber block = graph_.listed; block < graph_.blocks.size(); ++block)
    graph_.seeds.push_back({block, 0, other});
}

// A pointer past the end is all that leads to a header with nothing behind it.
BlockNumber GraphReader::ListedBlockAt(uint64_t address) const {
  const BlockNumber block = index_.At(address);
  return block != kNoBlock ? block : index_.At(address - 1);
}

PointerKind GraphReader::KindAt(uint64_t word, BlockNumber to) const {
  return word <= kUntagged ? KindOfPointer(word - graph_.blocks[to].address, word_)
                           : PointerKind::kUnaligned;
}

bool GraphReader::Queue(uint64_t word, uint64_t address, BlockNumber from, bool is_distance) {
  if (from != kNoBlock && from >= graph_.listed) {
    if (types_.MayBeInFile(word) && index_.PlaceOf(word & kUntagged).bucket == nullptr)
      return false;
    if (!IsStaleLink({word, address, {}, from}, index_.At(word))) deferred_.push_back({word, from});
    return true;
  }
  Index::Place place = index_.PlaceOf(word & kUntagged);
  if (place.bucket == nullptr) place = {index_.PlaceOf((word & kUntagged) - 1).bucket, 0};
  if (place.bucket == nullptr) {
    if (!types_.MayBeInFile(word)) Defer(word, address, from);
    return false;
  }
  FetchAhead(place.bucket);
  queue_[queued_++] = {word, address, place, from, kNoBlock, is_distance};
  if (queued_ == queue_.size()) Flush();
  return true;
}

// Lookups wait in a queue so that their cache misses overlap.
void GraphReader::Flush() {
  const absl::Span<Candidate> candidates(queue_.data(), std::exchange(queued_, 0));
  for (Candidate& candidate : candidates) {
    candidate.to = Index::StartingAt(candidate.place);
    if (candidate.to == kNoBlock) index_.Prefetch(candidate.place.bucket);
  }
  for (const Candidate& candidate : candidates) {
    if (candidate.to != kNoBlock && candidate.word <= kUntagged) {
      Add(candidate, candidate.to, PointerKind::kStart);
    } else {
      Resolve(candidate);
    }
  }
}

void GraphReader::Resolve(const Candidate& candidate) {
  const uint64_t pointer = candidate.word & kUntagged;
  BlockNumber to = index_.Find(candidate.place.bucket, pointer);
  if (to == kNoBlock) {
    Defer(candidate.word, candidate.address, candidate.from);
    to = ListedBlockAt(pointer);
  }
  if (to == kNoBlock || (candidate.is_distance && pointer != graph_.blocks[to].address) ||
      IsStaleLink(candidate, to))
    return;
  Add(candidate, to, KindAt(candidate.word, to));
}

// A block that was cut from a free chunk starts with that chunk's four links, until they are
// overwritten.
bool GraphReader::IsStaleLink(const Candidate& candidate, BlockNumber to) const {
  if (to == kNoBlock) return false;
  const BlockTable::Extent target = graph_.blocks[to];
  if (!options_.has_chunk_links || candidate.from == kNoBlock ||
      !MayBeChunkLink(target.size, candidate.word - target.address, word_)) {
    return false;
  }
  const auto [address, size] = graph_.blocks[candidate.from];
  return candidate.address - address < std::min(4 * word_, size - word_);
}

void GraphReader::Add(const Candidate& candidate, BlockNumber to, PointerKind kind) {
  if (candidate.from != kNoBlock) {
    const std::pair pointer(candidate.from, to);
    if (candidate.from == to || pointer == last_pointer_) return;
    graph_.pointers.Add(candidate.from, to, kind);
    if (kind == PointerKind::kStart) last_pointer_ = pointer;
    return;
  }
  const RootNumber root = RootAt(candidate.address);
  // A managed heap may point to one block millions of times.
  if (roots_[root].rank == RootRank::kOther && kind == PointerKind::kStart) {
    if (graph_.states[to].has_seed) return;
    graph_.states[to].has_seed = true;
  }
  graph_.seeds.push_back({to, static_cast<uint32_t>(kind), root});
}

}  // namespace mlbpf
