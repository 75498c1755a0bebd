// Binds the messages of snapshot.proto to the types of the model, once for writing and reading.
#pragma once

#include <span>

#include "model/enum_names.h"
#include "model/snapshot.h"

namespace mlbpf::schema {

using Words = std::span<const char* const>;
inline Words WordsOf(ChosenBy) { return kChosenByNames; }
inline Words WordsOf(Coverage) { return kCoverageNames; }
inline Words WordsOf(Evidence) { return kEvidenceNames; }
inline Words WordsOf(MemoryErrorKind) { return kMemoryErrorKindNames; }
inline Words WordsOf(Trend) { return kTrendNames; }
inline Words WordsOf(GrowthPlace) { return kGrowthPlaceNames; }
inline Words WordsOf(Limit) { return kLimitNames; }

inline const auto& TableOf(const ProcessStats&) { return kProcessFields; }
inline const auto& TableOf(const CgroupStats&) { return kCgroupFields; }
inline const auto& TableOf(const MemoryUse&) { return kMemoryUseFields; }
inline const auto& TableOf(const MachineStats&) { return kMachineFields; }

// T, const or not.
template <typename M, typename T>
concept Is = std::is_same_v<std::remove_const_t<M>, T>;

void Fields(Is<Module> auto& m, auto& field) {
  field(1, m.path);
  field(2, m.build_id);
}

void Fields(Is<Location> auto& m, auto& field) {
  field(1, m.function);
  field(2, m.file);
  field(3, m.line);
}

void Fields(Is<Frame> auto& m, auto& field) {
  field(1, m.module);
  field(2, m.offset);
  field(3, m.locations);
  field(4, m.runtime);
}

void Fields(Is<Stack> auto& m, auto& field) {
  field(1, m.frames);
  field(2, m.truncated);
}

void Fields(Is<Amount> auto& m, auto& field) {
  field(1, m.blocks);
  field(2, m.bytes);
}

void Fields(Is<Verdicts> auto& m, auto& field) {
  field(1, m[Verdict::kDefinitelyLost]);
  field(2, m[Verdict::kIndirectlyLost]);
  field(3, m[Verdict::kPossiblyLost]);
  field(4, m[Verdict::kReachable]);
}

void Fields(Is<OwnedLoss> auto& m, auto& field) {
  field(1, m.site);
  field(2, m.amount);
}

void Fields(Is<PointerChain::Link> auto& m, auto& field) {
  field(1, m.address);
  field(2, m.size);
  field(3, m.site);
  field(4, m.offset);
}

void Fields(Is<PointerChain> auto& m, auto& field) {
  field(1, m.root);
  field(2, m.links);
}

void Fields(Is<CacheShare> auto& m, auto& field) {
  field(1, m.name);
  field(2, m.live);
}

void Fields(Is<Site> auto& m, auto& field) {
  field(1, m.heap);
  field(2, m.stack);
  field(3, m.allocs);
  field(4, m.frees);
  field(5, m.allocated_bytes);
  field(6, m.live);
  field(7, m.growing);
  field(8, m.growth_per_second);
  field(9, m.estimated);
  field(10, m.uncertain);
  field(11, m.verdicts);
  field(12, m.owned_losses);
  field(13, m.why);
  field(14, m.suppressed_by);
  field(15, m.caches);
  field(16, m.made_by);
}

void Fields(Is<MemoryError> auto& m, auto& field) {
  field(1, m.kind);
  field(2, m.heap);
  field(3, m.address);
  field(4, m.count);
  field(5, m.uncertain);
  field(6, m.size);
  field(7, m.detail);
  field(8, m.stack);
  field(9, m.alloc_stack);
  field(10, m.free_stack);
  field(11, m.overrun);
}

void Fields(Is<Totals> auto& m, auto& field) {
  field(1, m.allocs);
  field(2, m.frees);
  field(3, m.allocated_bytes);
  field(4, m.live);
  field(5, m.peak_bytes);
}

void Fields(Is<SuppressionUse> auto& m, auto& field) {
  field(1, m.rule);
  field(2, m.amount);
}

void Fields(Is<GrowthPart> auto& m, auto& field) {
  field(1, m.place);
  field(2, m.bytes_per_second);
  field(3, m.count_per_second);
  field(4, m.name);
}

void Fields(Is<Growth> auto& m, auto& field) {
  field(1, m.trend);
  field(2, m.bytes_per_second);
  field(3, m.observed_seconds);
  field(4, m.seconds_left);
  field(5, m.limit);
  field(6, m.parts);
}

void Fields(Is<SizeClass> auto& m, auto& field) {
  field(1, m.max_size);
  field(2, m.live);
}

void Fields(Is<PinnedPages> auto& m, auto& field) {
  field(1, m.site);
  field(2, m.live);
  field(3, m.page_bytes);
}

void Fields(Is<HeapLayout> auto& m, auto& field) {
  field(1, m.heap);
  field(2, m.live);
  field(3, m.resident_bytes);
  field(4, m.occupied_bytes);
  field(5, m.largest_gap_bytes);
  field(6, m.size_classes);
  field(7, m.pinned);
}

// A Block is a run of one, as packing.h packs it.
void Fields(Is<FreedBlock> auto& m, auto& field) {
  field(1, m.block);
  field(2, m.freed_ns);
  field(3, m.free_stack);
}

void Fields(Is<Overhead> auto& m, auto& field) {
  field(1, m.since_ns);
  field(2, m.traps);
  field(3, m.cost_ns);
  field(4, m.windows);
}

void Fields(Is<UntracedMemory> auto& m, auto& field) {
  field(1, m.heap_bytes);
  field(2, m.mapping_bytes);
  field(3, m.global_bytes);
  field(4, m.shared_bytes);
  field(5, m.swap_bytes);
}

void Fields(Is<OwnedGroup> auto& m, auto& field) {
  field(1, m.group);
  field(2, m.amount);
}

void Fields(Is<GroupSite> auto& m, auto& field) {
  field(1, m.site);
  field(2, m.lost);
  field(3, m.evidence);
}

void Fields(Is<BlockGroup> auto& m, auto& field) {
  field(1, m.type);
  field(2, m.shape);
  field(3, m.element);
  field(4, m.block_bytes);
  field(5, m.live);
  field(6, m.uncertain);
  field(7, m.verdicts);
  field(8, m.owned);
  field(9, m.sites);
  field(10, m.suppressed_by);
  field(11, m.newly_lost);
}

void Fields(Is<Holder> auto& m, auto& field) {
  field(1, m.root);
  field(2, m.module);
  field(3, m.shared_with);
  field(4, m.retained);
  field(5, m.path);
  field(6, m.container);
  field(7, m.element);
  field(8, m.elements);
  field(9, m.grown_bytes);
  field(10, m.sites);
}

void Fields(Is<Breakdown> auto& m, auto& field) {
  field(1, m.seconds);
  field(2, m.grown_bytes);
  field(3, m.lost_bytes);
  field(4, m.held_bytes);
  field(5, m.free_bytes);
  field(6, m.untouched_bytes);
  field(7, m.managed_bytes);
}

void Fields(Is<Inventory> auto& m, auto& field) {
  field(1, m.unix_time_ns);
  field(2, m.allocators);
  field(3, m.unwalked);
  field(4, m.beside_probes);
  field(5, m.scanned);
  field(6, m.judged_share);
  field(7, m.note);
  field(8, m.memory);
  field(9, m.thread_arenas);
  field(10, m.thread_arena_free_bytes);
  field(11, m.groups);
  field(12, m.holders);
  field(13, m.unread_registers);
  field(14, m.by_budget);
  field(15, m.unlisted_bytes);
  field(16, m.breakdown);
  field(17, m.untouched_lost_bytes);
}

void Fields(Is<Container> auto& m, auto& field) {
  field(1, m.id);
  field(2, m.name);
  field(3, m.pod);
  field(4, m.pod_namespace);
}

// An entry of a map.
template <typename Entry>
requires requires(Entry entry) { entry.second; }
void Fields(Entry& m, auto& field) {
  field(1, m.first);
  field(2, m.second);
}

// Its live blocks have a table of their own.
void Fields(Is<Process> auto& m, auto& field) {
  field(1, m.key.pid);
  field(2, m.key.generation);
  field(3, m.command);
  field(4, m.exe);
  field(5, m.ended);
  field(6, m.coverage);
  field(7, m.coverage_reason);
  field(8, m.dropped_events);
  field(9, m.allocators);
  field(10, m.scanned);
  field(11, m.scan_note);
  field(12, m.totals);
  field(13, m.os);
  field(14, m.cgroup);
  field(15, m.sites);
  field(16, m.errors);
  field(17, m.suppressions);
  field(18, m.growth);
  field(19, m.layouts);
  field(20, m.freed_blocks);
  field(21, m.descriptor_targets);
  field(22, m.out_of_memory);
  field(23, m.overhead);
  field(24, m.start_ns);
  field(25, m.counted_since_ns);
  field(26, m.chosen_by);
  field(27, m.trace_failed);
  field(28, m.scan_failed);
  field(29, m.untraced);
  field(30, m.runtime_memory);
  field(31, m.blind_spot);
  field(32, m.inventory);
  field(33, m.workload.unit);
  field(34, m.workload.user);
  field(35, m.workload.inner_pid);
  field(36, m.workload.container);
  field(37, m.runtime);
  field(38, m.runtime_note);
  field(39, m.placed_gain_bytes);
}

void Fields(Is<Cgroup> auto& m, auto& field) {
  field(1, m.path);
  field(2, m.stats);
}

void Fields(Is<SlabCache> auto& m, auto& field) {
  field(1, m.name);
  field(2, m.objects);
  field(3, m.bytes);
}

void Fields(Is<Machine> auto& m, auto& field) {
  field(1, m.stats);
  field(2, m.slabs);
  field(3, m.growth);
}

void Fields(Is<Origin> auto& m, auto& field) {
  field(1, m.capture);
  field(2, m.number);
  field(3, m.missed);
}

// Its number, name and time are columns.
void Fields(Is<Snapshot> auto& m, auto& field) {
  field(1, m.monotonic_ns);
  field(2, m.processes);
  field(3, m.cgroups);
  field(4, m.machine);
  field(5, m.origin);
  field(6, m.boot_id);
  field(7, m.trace_id);
  field(8, m.of_whole_machine);
  field(9, m.failure);
  field(10, m.host);
}

}  // namespace mlbpf::schema
