// Takes the inventory of one process, or of a core, with no probe and no stop.
//
// The first pass lists the blocks. The second reads their contents and the pointers between them,
// which gives the groups and the holders. Further passes confirm the losses.
//
//   Inspection inspection(target, symbolizer, {.platform = platform, .files =
//   DescribeFiles(code)}); if (inspection.Run().ok()) Print(inspection.inventory());
#pragma once

#include <algorithm>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/types/span.h"
#include "base/address_range.h"
#include "base/status.h"
#include "inventory/block_table.h"
#include "inventory/groups.h"
#include "inventory/heap_graph.h"
#include "inventory/loaded_files.h"
#include "inventory/memory_tally.h"
#include "inventory/python_heap.h"
#include "inventory/sightings.h"
#include "inventory/walked_memory.h"
#include "model/block.h"
#include "model/inventory.h"
#include "model/snapshot.h"
#include "model/symbolizer.h"
#include "scan/leak_scan.h"
#include "scan/roots.h"
#include "scan/scanned_process.h"
#include "target/memory_reader.h"
#include "target/platform.h"
#include "target/target.h"

namespace mlbpf {

struct InspectionQuestions {
  std::vector<uint64_t> addresses;  // What lies at these is wanted. They are ascending.
  // An earlier inspection has proved these blocks lost, so they need no confirming. Ascending.
  std::vector<uint64_t> known_lost;
};

struct InspectionOptions {
  Platform platform;
  LoadedFiles files;
  bool only_measures = false;       // One pass says where the memory is, and no block is judged.
  int64_t spare_bytes = INT64_MAX;  // The memory that mlbpf may take for this.
  std::function<void(uint64_t done, uint64_t total)> progress;  // Of each pass. May be null.
  bool needs_walker = false;  // Without one, its memory is not even measured.
  InspectionQuestions questions;
  bool exiting = false;  // Its last thread is held at its exit.
};

inline constexpr char kEndedDuringInspection[] =
    "it ended, or went on to run another program, during the inspection";

class Inspection {
 public:
  // Past this many blocks, or where they would take too much memory, the holders are left out.
  static constexpr size_t kMostBlocksWithHolders = 100'000'000;
  static constexpr int64_t kBytesPerBlock = 32;
  static constexpr int64_t kBytesPerBlockWithHolders = 64;
  static constexpr size_t kSamplesPerGroup = 3;

  Inspection(Target& target, Symbolizer& symbolizer, InspectionOptions options);

  // If it fails, the inventory has no verdicts, and its note says why.
  absl::Status Run();

  Inventory& inventory() { return inventory_; }
  // What may be blocks, and got no verdict.
  const UntracedMemory& unjudged() const { return unjudged_; }
  // Ascending. Their sites are positions among the inventory's groups.
  const std::vector<Block>& lost() const { return lost_; }
  // Beside the addresses that were asked about.
  const std::vector<Sighting>& sightings() const { return sightings_; }
  // When the pass ended that chose the suspects. No block was lost later.
  uint64_t surveyed_ns() const { return surveyed_ns_; }
  // By group: a few of its blocks, lost ones first.
  const std::vector<std::vector<AddressRange>>& samples() const { return samples_; }
  // The blocks that the second pass saw too, in order. It is for comparing with other tools.
  void OnBlock(std::function<void(AddressRange)> listener) { on_block_ = std::move(listener); }

  // For a ScanRequest, once this has run. This object must outlive the scan.
  std::shared_ptr<MemoryReader> WithoutFreeMemory(std::shared_ptr<TargetMemory> memory) {
    return std::make_shared<WalkedMemory>(std::move(memory), walkers_);
  }

 private:
  using PieceVisitor = absl::FunctionRef<void(const Region&, uint64_t, absl::Span<const uint8_t>,
                                              WalkedMemory::Spans)>;

  bool has_glibc() const { return std::ranges::count(walkers_.allocators, kGlibcAllocator) != 0; }
  absl::Status Inspect();
  absl::Status ReadPass(const Roots& roots, PieceVisitor visit);
  absl::StatusOr<BlockTable> ListBlocks();
  // The result is the blocks that no root has reached.
  absl::StatusOr<std::vector<Block>> Survey(BlockTable table);
  std::vector<Block> TakeSuspects(const HeapGraph& graph, const Groups& groups);
  absl::Status Confirm(std::vector<Block> suspects);
  void RecordTally(const MemoryTally& tally);
  void NoteDoubts();
  void AddNote(const std::string& note);
  absl::Status TooLarge() const;

  Target& target_;
  Symbolizer& symbolizer_;
  const InspectionOptions options_;
  ScanRequest request_;
  ScannedProcess scanned_;
  HeapWalkers walkers_;
  std::optional<PythonHeap> python_;      // Only while it inspects.
  std::shared_ptr<WalkedMemory> walked_;  // Of the current pass.
  std::function<void(WalkedMemory::Spans)> on_spans_;
  std::function<void(AddressRange)> on_block_;

  Inventory inventory_;
  UntracedMemory unjudged_;
  int64_t torn_bytes_ = 0;
  bool points_outside_core_ = false;
  std::vector<Block> lost_;
  std::vector<Sighting> sightings_;
  uint64_t surveyed_ns_ = 0;
  std::vector<std::vector<AddressRange>> samples_;
};

// That of a process on this machine, which has been opened as `memory`.
Platform PlatformOf(const TargetMemory& memory);

}  // namespace mlbpf
