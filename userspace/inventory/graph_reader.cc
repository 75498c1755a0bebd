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
      index_(BlockTable::View{&graph.blocks}) {}

void GraphReader::NoteSpans(absl::Span<const HeapSpan> spans) {
  const BlockTable& blocks = graph_.blocks;
  for (const HeapSpan& span : spans) {
    for (; next_span_block_ < blocks.size(); ++next_span_block_) {
      const auto [address, size] = blocks[next_span_block_];
      if (address > span.range.start && address >= span.range.end) break;
      if (Confirms(span, {address, address + size}))
        graph_.states[next_span_block_].reach = BlockState::kUnreached;
    }
  }
}

void GraphReader::Read(const Region& region, uint64_t start, absl::Span<const uint8_t> bytes) {
  region_ = &region;
  const uint64_t end = start + (bytes.size() & -word_);
  const auto read_root = [&](AddressRange range) {
    if (range.start >= range.end || region.kind == RootKind::kNone) return;
    const uint8_t* first = bytes.data() + (range.start - start);
    word_ == 8 ? ReadWords<uint64_t>(range, first, kNoBlock)
               : ReadWords<uint32_t>(range, first, kNoBlock);
  };
  uint64_t done = start;
  for (; next_ < graph_.blocks.size(); ++next_) {
    const auto [address, size] = graph_.blocks[next_];
    if (address >= end) break;
    const AddressRange part = {std::max(address, start), std::min((address + size) & -word_, end)};
    if (part.start < part.end && graph_.states[next_].reach != BlockState::kGone) {
      read_root({done, part.start});
      ReadBlock(part, &bytes[part.start - start]);
      done = part.end;
    }
    if (address + size > end) break;
  }
  read_root({done, end});
  Flush();
}

template <typename Word>
std::pair<uint64_t, uint64_t> GraphReader::ReadWords(AddressRange range, const uint8_t* bytes,
                                                     BlockNumber from) {
  const AddressRange span = index_.span();
  uint64_t used = 0;
  uint64_t pointers = 0;
  for (uint64_t offset = 0; offset < range.size(); offset += sizeof(Word)) {
    const uint64_t word = LoadWord(bytes + offset, sizeof(Word));
    used += word != 0;
    if ((word & kUntagged) - span.start <= span.size())
      pointers += Queue(word, range.start + offset, from);
  }
  return {used, pointers};
}

// A block that is cut between pieces comes here once for each part.
void GraphReader::ReadBlock(AddressRange range, const uint8_t* bytes) {
  constexpr uint64_t kFewestPointers = 4;
  const auto [used, pointers] = word_ == 8 ? ReadWords<uint64_t>(range, bytes, next_)
                                           : ReadWords<uint32_t>(range, bytes, next_);
  const auto [address, size] = graph_.blocks[next_];
  for (uint64_t offset = 0; options_.uses_offsets && offset < range.size(); offset += word_) {
    const uint64_t target =
        (address + LoadWord(bytes + offset, word_)) & UINT64_MAX >> (64 - 8 * word_);
    if (target != address && index_.span().Contains(target))
      Queue(target, range.start + offset, next_, /*is_distance=*/true);
  }
  BlockKind kind = graph_.blocks.KindOf(next_);
  if (range.start == address) {
    const BlockContents contents = ReadContents({bytes, static_cast<size_t>(range.size())}, size,
                                                options_.platform, index_.span(), types_);
    kind = {size, contents.shape, contents.type};
    graph_.states[next_].takes_second_word = contents.takes_second_word;
    graph_.states[next_].takes_later_word = contents.takes_later_word;
  }
  const bool is_plain =
      kind.type == 0 && (kind.shape == Shape::kNone ||
                         (kind.shape == Shape::kMapNode && pointers > 4 * kFewestPointers));
  if (is_plain && pointers >= kFewestPointers && 8 * pointers >= 7 * used)
    kind.shape = Shape::kPointers;
  if (kind != graph_.blocks.KindOf(next_)) graph_.blocks.SetKind(next_, kind);
}

void GraphReader::ReadHeld(const std::vector<HeldWords>& held) {
  region_ = nullptr;
  for (const HeldWords& source : held) {
    held_root_ = roots_.RootOf(source.kind, source.name);
    for (const uint64_t word : source.words) Queue(word, 0, kNoBlock);
    Flush();
  }
}

bool GraphReader::Queue(uint64_t word, uint64_t address, BlockNumber from, bool is_distance) {
  Index::Place place = index_.PlaceOf(word & kUntagged);
  if (place.bucket == nullptr) place = {index_.PlaceOf((word & kUntagged) - 1).bucket, 0};
  if (place.bucket == nullptr) return false;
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
  // A pointer past the end is all that leads to a header with nothing behind it.
  if (to == kNoBlock) to = index_.At(pointer - 1);
  if (to == kNoBlock) return;
  const BlockTable::Extent target = graph_.blocks[to];
  if ((candidate.is_distance && pointer != target.address) || IsStaleLink(candidate, target))
    return;
  Add(candidate, to,
      pointer == candidate.word ? KindOfPointer(pointer - target.address, word_)
                                : PointerKind::kUnaligned);
}

// A block that was cut from a free chunk starts with that chunk's four links, until they are
// overwritten.
bool GraphReader::IsStaleLink(const Candidate& candidate, BlockTable::Extent target) const {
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
  const RootNumber root =
      region_ != nullptr ? roots_.RootAt(*region_, candidate.address) : held_root_;
  // A managed heap may point to one block millions of times.
  if (roots_[root].rank == RootRank::kOther && kind == PointerKind::kStart) {
    if (graph_.states[to].has_seed) return;
    graph_.states[to].has_seed = true;
  }
  graph_.seeds.push_back({to, static_cast<uint32_t>(kind), root});
}

}  // namespace mlbpf
