// Fills a HeapGraph from the pieces of one pass, and gives each block the kind that its contents
// show.
#pragma once

#include <array>
#include <bitset>
#include <cstdint>
#include <deque>
#include <utility>
#include <vector>

#include "absl/types/span.h"
#include "allocators/heap_walker.h"
#include "base/address_range.h"
#include "inventory/block_table.h"
#include "inventory/heap_graph.h"
#include "inventory/python_heap.h"
#include "inventory/root_table.h"
#include "inventory/type_finder.h"
#include "scan/block_index.h"
#include "scan/pointer_lists.h"
#include "scan/roots.h"
#include "target/platform.h"

namespace mlbpf {

class GraphReader {
 public:
  struct Options {
    Platform platform;
    bool has_chunk_links = false;  // The allocator is glibc.
    bool uses_offsets = false;
    PythonHeap* python = nullptr;
  };

  GraphReader(HeapGraph& graph, RootTable& roots, TypeFinder& types, const Options& options);

  // All of these come in ascending order, and a piece after the spans that it overlaps.
  void NoteSpans(absl::Span<const HeapSpan> spans);
  void Read(const Region& region, uint64_t address, absl::Span<const uint8_t> bytes);
  // This comes last.
  void Finish(const std::vector<HeldWords>& held);

  size_t deferred_bytes() const { return deferred_.size() * sizeof(Deferred); }

 private:
  using Index = BasicBlockIndex<BlockTable::View>;

  // A word that lies among the blocks' addresses.
  struct Candidate {
    uint64_t word = 0;
    uint64_t address = 0;
    Index::Place place;
    BlockNumber from = kNoBlock;
    BlockNumber to = kNoBlock;  // If the word is known to be its start.
    bool is_distance = false;
  };

  // A word that may lead to a new block, or that lies in one. It waits until all of those are
  // known.
  struct Deferred {
    uint64_t word = 0;
    BlockNumber from = kNoBlock;
    RootNumber root = 0;  // If it is in no block.
  };

  void ReadBlocks(BlockNumber& next, size_t last, AddressRange range, const uint8_t* bytes,
                  auto read_gap);
  void Defer(uint64_t word, uint64_t address, BlockNumber from);

  BlockNumber ListedBlockAt(uint64_t address) const;
  PointerKind KindAt(uint64_t word, BlockNumber to) const;
  void AddDeferred();
  RootNumber RootAt(uint64_t address) {
    return region_ != nullptr ? roots_.RootAt(*region_, address) : held_root_;
  }

  // Gives how many are not zero, and how many of those may be pointers.
  template <typename Word>
  std::pair<uint64_t, uint64_t> ReadWords(AddressRange range, const uint8_t* bytes,
                                          BlockNumber from);
  void ReadBlock(BlockNumber block, AddressRange range, const uint8_t* bytes);
  bool Queue(uint64_t word, uint64_t address, BlockNumber from, bool is_distance = false);
  void Flush();
  void Resolve(const Candidate& candidate);
  bool IsStaleLink(const Candidate& candidate, BlockNumber to) const;
  void Add(const Candidate& candidate, BlockNumber to, PointerKind kind);

  HeapGraph& graph_;
  RootTable& roots_;
  TypeFinder& types_;
  const Options options_;
  const uint64_t word_;
  const Index index_;

  BlockNumber next_span_block_ = 0;
  BlockNumber next_ = 0;  // The first block that is not wholly read.
  BlockNumber next_new_;
  // The stretches of addresses that have blocks, or may get some.
  static constexpr uint64_t kZones = 1 << 18;
  const int zone_shift_;
  std::bitset<kZones> zones_;
  std::deque<Deferred> deferred_;
  size_t guesses_ = 0;  // Those among them that lead to no listed block.
  const Region* region_ = nullptr;
  RootNumber held_root_ = 0;  // If there is no region.
  std::array<Candidate, 64> queue_;
  size_t queued_ = 0;
  std::pair<BlockNumber, BlockNumber> last_pointer_ = {kNoBlock, kNoBlock};
};

}  // namespace mlbpf
