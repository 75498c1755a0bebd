#include "inventory/inspection.h"

#include <elf.h>

#include <optional>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/time/clock.h"
#include "allocators/heap_walker.h"
#include "allocators/pymalloc_walker.h"
#include "analysis/inventories.h"
#include "arch/processor.h"
#include "base/clock.h"
#include "base/units.h"
#include "inventory/confirmation.h"
#include "inventory/graph_reader.h"
#include "inventory/holders.h"
#include "inventory/omitted_memory.h"
#include "inventory/root_table.h"
#include "inventory/shapes.h"
#include "inventory/sightings.h"
#include "inventory/type_finder.h"
#include "scan/block_index.h"
#include "scan/memory_pass.h"
#include "scan/pointer_lists.h"
#include "target/memory_areas.h"

namespace mlbpf {

namespace {

constexpr int64_t kLeastMoved = 2 << 20;
constexpr int kMostSurveys = 3;
constexpr absl::Duration kTimeForSurveys = absl::Seconds(5);

int64_t BytesOf(const std::vector<Block>& blocks) {
  int64_t bytes = 0;
  for (const Block& block : blocks) bytes += static_cast<int64_t>(block.size);
  return bytes;
}

}  // namespace

Platform PlatformOf(const TargetMemory& memory) {
  const bool is_wide = std::ranges::any_of(memory.areas(), [](const MemoryArea& area) {
    return area.writable && area.range.start > UINT32_MAX;
  });
  return {.word_size = is_wide ? 8 : 4,
          .machine = static_cast<uint16_t>(kOnX86 && !is_wide ? EM_386 : EM_NONE)};
}

Inspection::Inspection(Target& target, Symbolizer& symbolizer, InspectionOptions options)
    : target_(target),
      symbolizer_(symbolizer),
      options_(std::move(options)),
      request_{.word_size = options_.platform.word_size,
               .exiting = options_.exiting,
               .uses_timers = options_.files.uses_timers,
               .thread_state_offset = options_.files.thread_state_offset,
               .without_free_memory =
                   [this](std::shared_ptr<TargetMemory> memory) {
                     return walked_ = std::make_shared<WalkedMemory>(
                                std::move(memory), walkers_, on_spans_,
                                python_ ? &python_->objects() : nullptr);
                   }},
      scanned_(target, request_, {}) {}

absl::Status Inspection::Run() {
  inventory_.unix_time_ns = absl::ToUnixNanos(absl::Now());
  absl::Status status = Inspect();
  walked_.reset();
  if (status.ok()) return status;
  // Any reading of /proc may be the first to meet the end of the process.
  if (absl::IsAborted(status) || absl::IsNotFound(status) || !target_.IsAlive()) {
    status = absl::AbortedError(kEndedDuringInspection);
  }
  inventory_.scanned = false;
  inventory_.judged_share = 0;
  inventory_.groups.clear();
  inventory_.holders.clear();
  inventory_.note = std::string(status.message());
  lost_.clear();
  sightings_.clear();
  return status;
}

absl::Status Inspection::Inspect() {
  const absl::Duration start = Uptime();
  ASSIGN_OR_RETURN(const std::unique_ptr<TargetMemory> first_memory, target_.OpenMemory());
  walkers_ = HeapWalkers::Find(*first_memory, options_.platform);
  if (!options_.platform.big_endian) walkers_.python_int_type = options_.files.python_int_type;
  const absl::Cleanup forget_python = [&] { python_.reset(); };
  if (options_.files.python.ok() && !options_.platform.big_endian && !walkers_.walkers.empty()) {
    python_.emplace(*first_memory, options_.platform, options_.files);
    walkers_.allocators.emplace_back(kPymalloc);
    walkers_.walkers.insert(walkers_.walkers.begin(), MakePymallocWalker());
  }
  RETURN_IF_ERROR(first_memory->CheckAlive());
  inventory_.allocators = walkers_.allocators;
  for (const std::string& name : options_.files.allocators) {
    if (std::ranges::count(walkers_.allocators, name) == 0) inventory_.unwalked.push_back(name);
  }
  if (!inventory_.unwalked.empty())
    AddNote(absl::StrJoin(inventory_.unwalked, " and ") + " was not walked");

  if (walkers_.walkers.empty()) {
    if (!options_.needs_walker) RETURN_IF_ERROR(ListBlocks().status());
    if (inventory_.note.empty()) AddNote("no heap of glibc, jemalloc 5 or musl was found");
    for (const std::string& doubt : scanned_.Doubts()) AddNote(doubt);
    return absl::UnimplementedError(inventory_.note);
  }
  ASSIGN_OR_RETURN(BlockTable table, ListBlocks());
  if (options_.only_measures) return first_memory->CheckAlive();
  for (int tries = 1;; ++tries) {
    ASSIGN_OR_RETURN(std::vector<Block> suspects, Survey(std::move(table)));
    int64_t moved_bytes = BytesOf(suspects);
    RETURN_IF_ERROR(Confirm(std::move(suspects)));
    moved_bytes -= BytesOf(lost_);
    // What the second pass missed has no holder. A table that is being rehashed can hide much for a
    // moment.
    if (moved_bytes <= std::max(kLeastMoved, inventory_.memory.in_use_bytes / 10) ||
        inventory_.holders.empty() || tries == kMostSurveys || Uptime() - start > kTimeForSurveys) {
      break;
    }
    ASSIGN_OR_RETURN(table, ListBlocks());
  }
  // A pass over a process that is ending reaches nothing.
  RETURN_IF_ERROR(first_memory->CheckAlive());
  inventory_.scanned = true;
  NoteDoubts();
  return absl::OkStatus();
}

absl::Status Inspection::ReadPass(const Roots& roots, PieceVisitor visit) {
  uint64_t total = 0;
  for (const Region& region : roots.regions) total += region.range.size();
  const absl::Cleanup finish = [&] {
    if (options_.progress) options_.progress(total, total);
  };
  uint64_t done = 0;
  for (const Region& region : roots.regions) {
    RETURN_IF_ERROR(walked_->ForEachRawPiece(
        region.range,
        [&](uint64_t address, absl::Span<const uint8_t> bytes, WalkedMemory::Spans spans) {
          visit(region, address, bytes, spans);
          if (options_.progress) options_.progress(done + address - region.range.start, total);
        }));
    done += region.range.size();
  }
  walked_->Finish();
  return absl::OkStatus();
}

absl::Status Inspection::TooLarge() const {
  return absl::ResourceExhaustedError(absl::StrCat("its heap is too large to judge in the ",
                                                   FormatSize(options_.spare_bytes),
                                                   " of memory that mlbpf may take here"));
}

absl::StatusOr<BlockTable> Inspection::ListBlocks() {
  const size_t most =
      std::min<uint64_t>(options_.spare_bytes / kBytesPerBlock, PointerLists::kMaxBlocks);
  BlockTable table;
  on_spans_ = [&](WalkedMemory::Spans spans) {
    for (const HeapSpan& span : spans) {
      if (span.kind == SpanKind::kBlock && !options_.only_measures && table.size() < most)
        table.Add(span.range);
    }
  };
  ASSIGN_OR_RETURN(const PassView view, scanned_.Look());
  MemoryTally tally(options_.platform);
  RETURN_IF_ERROR(
      ReadPass(view.roots, [&](const Region& region, uint64_t address,
                               absl::Span<const uint8_t> bytes, WalkedMemory::Spans spans) {
        tally.Add(region, FindArea(walked_->raw().areas(), address)->shared, address, bytes, spans);
      }));
  RecordTally(tally);
  if (table.size() == most && !options_.only_measures) return TooLarge();
  return table;
}

absl::StatusOr<std::vector<Block>> Inspection::Survey(BlockTable table) {
  const bool with_holders =
      table.size() <=
      std::min<uint64_t>(kMostBlocksWithHolders, options_.spare_bytes / kBytesPerBlockWithHolders);
  if (!with_holders)
    AddNote("holders were left out, since " + FormatCount(std::ssize(table), "block") +
            " would need too much memory for them");
  HeapGraph graph(std::move(table), with_holders);
  Symbolizer no_names;
  RootTable roots(options_.files.files, with_holders ? symbolizer_ : no_names);
  std::optional<GraphReader> reader;
  on_spans_ = [&](WalkedMemory::Spans spans) { reader->NoteSpans(spans); };
  ASSIGN_OR_RETURN(const PassView view, scanned_.Look());
  TypeFinder types(walked_->raw(), options_.platform, options_.files.files);
  reader.emplace(graph, roots, types,
                 GraphReader::Options{options_.platform, has_glibc(), options_.files.uses_offsets,
                                      python_ ? &*python_ : nullptr});

  MemoryTally tally(options_.platform);
  bool fits = true;
  RETURN_IF_ERROR(
      ReadPass(view.roots, [&](const Region& region, uint64_t address,
                               absl::Span<const uint8_t> bytes, WalkedMemory::Spans spans) {
        tally.Add(region, FindArea(walked_->raw().areas(), address)->shared, address, bytes, spans);
        if (options_.platform.is_core && !points_outside_core_) {
          points_outside_core_ =
              PointsToOmittedMemory(region, address, bytes, spans, walked_->raw().areas(),
                                    options_.files, options_.platform.word_size);
        }
        const uint64_t pointer_bytes = graph.pointers.listed() * sizeof(BlockNumber) +
                                       graph.seeds.size() * sizeof(Seed) + reader->deferred_bytes();
        fits = !graph.pointers.overflowed() &&
               pointer_bytes < static_cast<uint64_t>(options_.spare_bytes) / 2;
        if (fits) reader->Read(region, address, walked_->Clean(address, bytes, spans));
      }));
  if (!fits) return TooLarge();
  surveyed_ns_ = MonotonicNanos();
  reader->Finish(view.roots.held);
  reader.reset();
  RecordTally(tally);

  FindNodes(graph);
  if (python_ && with_holders) python_->AddVariables(graph, roots);
  graph.Spread(roots);
  if (python_) python_->HoldGarbage(graph, roots);
  std::vector<std::string> type_names = DemangleAll(symbolizer_, types.symbols());
  for (std::string& name : type_names) name = ClassName(name);
  Groups groups = GroupBlocks(graph, type_names);
  FoundHolders found =
      with_holders ? FindHolders(graph, roots, groups, symbolizer_) : FoundHolders();
  inventory_.holders = std::move(found.holders);
  sightings_ = SightBlocks(graph, groups, found.numbers, options_.questions.addresses);
  graph.ForgetPointers();
  std::vector<Block> suspects = TakeSuspects(graph, groups);
  inventory_.groups = std::move(groups.groups);
  if (std::ssize(suspects) > options_.spare_bytes / kBytesPerBlockWithHolders) return TooLarge();
  return suspects;
}

std::vector<Block> Inspection::TakeSuspects(const HeapGraph& graph, const Groups& groups) {
  std::vector<Block> suspects;
  const auto count = std::ranges::count_if(
      graph.states, [](BlockState state) { return state.reach == BlockState::kUnreached; });
  suspects.reserve(count);
  samples_.assign(groups.groups.size(), {});
  for (BlockNumber block = 0; block < graph.listed; ++block) {
    if (graph.states[block].reach == BlockState::kGone) continue;
    const auto [address, size] = graph.blocks[block];
    const uint32_t group = groups.Of(graph, block);
    if (on_block_) on_block_({address, address + size});
    if (graph.states[block].reach == BlockState::kUnreached) {
      // Only an allocator without headers can have a block that is nothing but the cookie of an
      // array.
      const bool may_be_cookie =
          size != 0 && size <= 2 * static_cast<uint64_t>(options_.platform.word_size);
      suspects.push_back({.address = address,
                          .size = size,
                          .site = SiteId{group},
                          .may_be_empty_array = may_be_cookie,
                          .verdict = Verdict::kDefinitelyLost});
    } else if (samples_[group].size() < kSamplesPerGroup) {
      samples_[group].push_back({address, address + size});
    }
  }
  return suspects;
}

absl::Status Inspection::Confirm(std::vector<Block> suspects) {
  Confirmation confirmation(std::move(suspects), options_.questions.known_lost);
  on_spans_ = [&](WalkedMemory::Spans spans) { confirmation.NoteSpans(spans); };
  const PassOptions options = {.word_size = options_.platform.word_size,
                               .skips_chunk_links = has_glibc(),
                               .big_endian = options_.platform.big_endian,
                               .progress = options_.progress};
  RETURN_IF_ERROR(confirmation.Run(scanned_, options, [&] { walked_->Finish(); }));
  const ScanVerdicts verdicts = confirmation.verdicts();
  lost_ = std::move(confirmation).TakeSuspects();
  if (python_) python_->ClearGarbage(lost_);
  RecordLosses(lost_, verdicts, scanned_.unread_registers(), inventory_.groups);
  std::erase_if(lost_, [](const Block& block) { return !IsLost(block); });
  lost_.shrink_to_fit();
  for (size_t i = 0; i < sightings_.size(); ++i) {
    sightings_[i].is_lost =
        std::ranges::binary_search(lost_, options_.questions.addresses[i], {}, &Block::address);
  }
  std::vector<size_t> lost_samples(samples_.size());
  for (const Block& block : lost_) {
    const auto group = static_cast<size_t>(block.site);
    if (lost_samples[group] == kSamplesPerGroup) continue;
    if (lost_samples[group]++ == 0) samples_[group].clear();
    samples_[group].push_back({block.address, block.address + block.size});
  }
  return absl::OkStatus();
}

void Inspection::RecordTally(const MemoryTally& tally) {
  inventory_.memory = tally.use();
  inventory_.thread_arena_free_bytes = tally.thread_arena_free_bytes();
  inventory_.thread_arenas = 0;
  inventory_.memory.managed_bytes = python_ ? python_->TakeLargeObjectBytes() : 0;
  for (const auto& walker : walkers_.walkers) {
    inventory_.thread_arenas += walker->thread_arenas();
    inventory_.memory.managed_bytes += walker->managed_bytes();
  }
  inventory_.memory.managed_bytes =
      std::min(inventory_.memory.managed_bytes, inventory_.memory.in_use_bytes);
  // A block gets a verdict only if both passes have walked it.
  const UntracedMemory unwalked = tally.unwalked();
  if (unwalked.heap_bytes + unwalked.mapping_bytes >=
      unjudged_.heap_bytes + unjudged_.mapping_bytes)
    unjudged_ = unwalked;
  torn_bytes_ = std::max(torn_bytes_, tally.torn_bytes());
}

void Inspection::NoteDoubts() {
  for (const auto& walker : walkers_.walkers) {
    if (!walker->gap().empty()) AddNote(walker->gap());
  }
  std::vector<std::string> doubts = scanned_.Doubts();
  if (points_outside_core_)
    doubts.emplace_back("a pointer leads to memory that the core leaves out");
  if (doubts.empty()) inventory_.unread_registers = scanned_.unread_registers();
  if (!doubts.empty() && (!lost_.empty() || scanned_.unread().missing_bytes != 0)) {
    for (BlockGroup& group : inventory_.groups) group.uncertain = LostIn(group).blocks > 0;
    AddNote(absl::StrJoin(doubts, ", and ") + ", so losses are uncertain");
  }
  unjudged_.swap_bytes = static_cast<int64_t>(scanned_.unread().swapped_bytes);
  const auto missing = static_cast<int64_t>(scanned_.unread().missing_bytes);
  const int64_t whole = inventory_.memory.total() + unjudged_.swap_bytes + missing;
  // A few pages of a busy heap are always in flux.
  if (torn_bytes_ > whole / 100)
    AddNote(FormatSize(torn_bytes_) + " of the heap could not be walked, and may be corrupt");
  // Large globals may be the memory of an allocator of the program's own.
  constexpr int64_t kLargeGlobals = 16 << 20;
  const int64_t unjudged = unjudged_.heap_bytes + unjudged_.mapping_bytes + unjudged_.swap_bytes +
                           missing +
                           (unjudged_.global_bytes >= kLargeGlobals ? unjudged_.global_bytes : 0);
  inventory_.judged_share =
      whole == 0 ? 0 : 1 - static_cast<double>(unjudged) / static_cast<double>(whole);
}

void Inspection::AddNote(const std::string& note) {
  absl::StrAppend(&inventory_.note, inventory_.note.empty() ? "" : "; ", note);
}

}  // namespace mlbpf
