#include "probes/probe_maps.h"

#include <algorithm>
#include <numeric>

#include "absl/time/clock.h"
#include "arch/processor.h"
#include "skeletons/probes.skel.h"

namespace mlbpf {
namespace {

constexpr uint32_t kTraceDepth = 127;  // The default of kernel.perf_event_max_stack.
constexpr uint32_t kTraceSlots = 32768;
// By Faults. These hold the faults of one second, with a budget's limit and without.
constexpr uint32_t kTouchSlots[] = {1, 1 << 14, 1 << 19};
constexpr uint32_t kFaultCookies = 2048;

abi::Rule ToRule(CfaRule rule) {
  switch (rule) {
    case CfaRule::kOutermost:
      return abi::kOutermost;
    case CfaRule::kStackPointer:
      return abi::kFromSp;
    case CfaRule::kFramePointer:
      return abi::kFromFp;
    case CfaRule::kRealigned:
      return abi::kRealigned;
    case CfaRule::kPlt:
      return abi::kPlt;
    case CfaRule::kSignal:
      return abi::kSignal;
    case CfaRule::kChain:
      return abi::kChain;
    case CfaRule::kUnknown:
      break;
  }
  return abi::kCut;
}

// A row that does not fit cuts the stack there.
abi::Row Pack(const UnwindRow& row) {
  const int unit = row.rule == CfaRule::kPlt ? 1 : 4;
  abi::Row packed = {static_cast<uint32_t>(row.address)};
  packed.cfa = row.cfa_offset / unit;
  packed.fp = -row.fp_offset / 4;
  bool fits = packed.cfa * unit == row.cfa_offset && -4 * packed.fp == row.fp_offset;
#ifndef ABI_X86
  packed.link = -row.link_offset / 4;
  fits &= -4 * packed.link == row.link_offset;
#endif
  packed.rule = fits ? ToRule(row.rule) : abi::kCut;
  return packed;
}

void SetSizes(const ProbeOptions& options, probes_bpf& skeleton) {
  const TableSizes& sizes = options.sizes;
  const auto& maps = skeleton.maps;
  for (const auto& [map, size] :
       {std::pair(maps.processes, sizes.processes),
        {maps.followed, 2 * sizes.processes},
        {maps.groups, 4 * sizes.processes},
        {maps.code_ranges, 8 * sizes.processes},
        {maps.probes, sizes.probes},
        {maps.threads, sizes.threads},
        {maps.stack_buffers, sizes.threads},
        {maps.open_calls, sizes.threads},
        {maps.row_pages, sizes.row_pages},
        {maps.events, sizes.ring_bytes},
        {maps.rule_cache, sizes.cache},
        {maps.known_walks, kOnX86 ? sizes.cache / 4 : 1},
        {maps.sent_stacks, sizes.cache / 4},
        {maps.freed_blocks, sizes.cache / 2},
        {maps.stores, options.watches_word ? 4096 : 1},
        {maps.touches, kTouchSlots[static_cast<int>(options.faults)]},
        {maps.fault_cookies,
         options.faults == Faults::kNone ? 1 : std::min(sizes.processes, kFaultCookies)},
        {maps.sites, options.max_sites}}) {
    bpf_map__set_max_entries(map, size);
  }
  skeleton.rodata->cache_size = sizes.cache;
}

// Entries come from a per-CPU cache that the kernel refills behind our back.
bool Store(const bpf_map* map, const void* key, const void* value) {
  for (int attempt = 0; attempt < 100; ++attempt) {
    const int error = bpf_map_update_elem(bpf_map__fd(map), key, value, BPF_ANY);
    if (error != -ENOMEM) return error == 0;
    absl::SleepFor(absl::Milliseconds(1));
  }
  return false;
}

}  // namespace

int MakeShard(const ProbeOptions& options, uint32_t size) {
  auto settings = OptionsOf<bpf_map_create_opts>();
  settings.map_flags = options.reserves_blocks ? 0 : BPF_F_NO_PREALLOC;
  return bpf_map_create(BPF_MAP_TYPE_HASH, "blocks", sizeof(abi::BlockKey),
                        options.checks_overflows ? sizeof(abi::GuardedBlock) : sizeof(abi::Block),
                        size, &settings);
}

std::optional<uint32_t> IndexPool::Take() {
  const std::lock_guard lock(mutex_);
  if (given_back_.empty()) return unused_ < size_ ? std::optional(unused_++) : std::nullopt;
  const uint32_t index = given_back_.back();
  given_back_.pop_back();
  return index;
}

void IndexPool::Give(uint32_t index) {
  const std::lock_guard lock(mutex_);
  given_back_.push_back(index);
}

uint32_t IndexPool::first_unused() {
  const std::lock_guard lock(mutex_);
  return unused_;
}

ProbeMaps::ProbeMaps(const ProbeOptions& options)
    : options_(options),
      skeleton_(nullptr, probes_bpf__destroy),
      perf_skeleton_(nullptr, probes_bpf__destroy) {}

ProbeMaps::~ProbeMaps() = default;

absl::StatusOr<std::unique_ptr<ProbeMaps>> ProbeMaps::Load(const ProbeOptions& options) {
  if (!kOnX86 && (options.watches_word || !options.watched_site.empty())) {
    return absl::UnimplementedError("hardware watchpoints are used only on x86-64");
  }
  if (!kOnX86 && options.faults != Faults::kNone) {
    return absl::UnimplementedError("page faults are recorded only on x86-64");
  }
  std::unique_ptr<ProbeMaps> maps(new ProbeMaps(options));
  ASSIGN_OR_RETURN(maps->skeleton_, maps->LoadPrograms(*options.link_method));
  if (const int error = probes_bpf__attach(maps->skeleton_.get())) {
    return KernelError("cannot attach to the scheduler's tracepoints", -error);
  }
  RETURN_IF_ERROR(maps->processes_.Map(maps->skeleton_->maps.processes));
  RETURN_IF_ERROR(maps->groups_.Map(maps->skeleton_->maps.groups));
  RETURN_IF_ERROR(maps->probe_entries_.Map(maps->skeleton_->maps.probes));
  maps->probes_ = ProbeTable({maps->probe_entries_.begin(), maps->probe_entries_.end()});
  if (kOnMips) maps->CountTraps();  // They tell whether its libraries may have changed.
  return maps;
}

absl::StatusOr<Skeleton<probes_bpf>> ProbeMaps::LoadPrograms(LinkMethod method) const {
  QuietLibbpf();
  Skeleton<probes_bpf> skeleton(probes_bpf__open(), probes_bpf__destroy);
  if (!skeleton) return KernelError("cannot open the probe programs", errno);
  ASSIGN_OR_RETURN(const PidNamespace pid_namespace, OwnPidNamespace());
  auto& settings = *skeleton->rodata;
  settings.unwind_mode = options_.unwind == Unwind::kDwarf           ? abi::kUnwindTables
                         : options_.unwind == Unwind::kFramePointers ? abi::kUnwindFramePointers
                                                                     : abi::kUnwindInUserSpace;
  settings.max_depth = options_.depth;
  settings.heap_count = options_.heaps.size() + 1;
  settings.min_size = options_.min_size;
  settings.max_size = options_.max_size;
  settings.pid_namespace_device = pid_namespace.device;
  settings.pid_namespace_inode = pid_namespace.inode;
  settings.in_first_pid_namespace = pid_namespace.is_first;
  settings.code_bits = CodeAddressBits();
  SetSizes(options_, *skeleton);
  settings.checks_overflows = options_.checks_overflows;
  settings.watches_site = !options_.watched_site.empty();
  // libbpf 1.5 crashes on a change to the template that it has made itself.
  const int made = MakeShard(options_, 1);
  if (made < 0) return KernelError("cannot load the probe programs", -made);
  const Fd shard_template(made);
  bpf_map__set_inner_map_fd(skeleton->maps.shards, shard_template.get());
  if (settings.watches_site) {
    bpf_map__set_max_entries(skeleton->maps.judged_stacks, options_.max_sites);
    bpf_map__set_max_entries(skeleton->maps.watched_ends, 4 * options_.sizes.processes);
  }
  bpf_program__set_autoload(skeleton->progs.on_overrun, settings.watches_site && !skeleton_);
  bpf_program__set_autoload(skeleton->progs.on_write, options_.watches_word && !skeleton_);
  bpf_program__set_autoload(skeleton->progs.on_fault,
                            options_.faults != Faults::kNone && !skeleton_);
  if (options_.unwind == Unwind::kFramePointers) {
    bpf_map__set_max_entries(skeleton->maps.stack_traces, kTraceSlots);
  }
  if (method == LinkMethod::kMulti) {
    for (bpf_program* program : {skeleton->progs.on_probe, skeleton->progs.on_return}) {
      bpf_program__set_expected_attach_type(program,
                                            static_cast<bpf_attach_type>(kUprobeMultiAttachType));
    }
  }
  for (int i = 0; skeleton_ && i < skeleton->skeleton->map_cnt; ++i) {
    bpf_map* map = *skeleton->skeleton->maps[i].map;
    if (map == skeleton->maps.no_programs) continue;  // It is tied to one attach type.
    bpf_map__reuse_fd(map, bpf_map__fd(*skeleton_->skeleton->maps[i].map));
  }
  if (const int error = probes_bpf__load(skeleton.get())) {
    return KernelError("cannot load the probe programs", -error);
  }
  return skeleton;
}

absl::StatusOr<ProbeMaps::Links> ProbeMaps::Link(const ObjectFile& file,
                                                 const MipsProbeSlot& mips_slot, PlanPart part,
                                                 uint32_t group, pid_t anchor, LinkMethod method) {
  const ProbePlan& plan = *mips_slot.plan;
  std::vector<abi::Probe> entries;
  for (const PlannedProbe& planned : plan.probes)
    entries.push_back(planned.probe.value_or(abi::Probe()));
  ASSIGN_OR_RETURN(const std::shared_ptr<const uint32_t> first, probes_.Store(entries));
  if (method != *options_.link_method && !perf_skeleton_) {
    ASSIGN_OR_RETURN(perf_skeleton_, LoadPrograms(method));
  }
  const auto& programs = (method == *options_.link_method ? skeleton_ : perf_skeleton_)->progs;
  LinkRequest request = {method, anchor, file.fd(), bpf_program__fd(programs.on_probe),
                         bpf_program__fd(programs.on_return)};
  uint64_t cookie = uint64_t{group} << 32 | *first;
  for (const PlannedProbe& planned : plan.probes) {
    if (planned.IsIn(part)) {
      request.points.push_back({planned.file_offset, cookie, !planned.probe.has_value()});
    }
    ++cookie;
  }
  request.for_everyone =
      options_.for_everyone && group != kNoGroup && groups_[group].slot == abi::kEverySlot;
  ASSIGN_OR_RETURN(std::vector<Fd> fds, MakeLinks(request));
  auto held = std::tuple(first, mips_slot.reservation, file.LinkToken());
  return Links{std::move(fds), std::make_shared<decltype(held)>(std::move(held))};
}

void ProbeMaps::ReleaseSlot(uint32_t slot) {
  for (abi::Group& group : std::span(groups_.begin(), free_groups_.first_unused())) {
    if (Shared(group.slot) == slot) Shared(group.slot) = abi::kNoSlot;
  }
  free_slots_.Give(slot);
}

void ProbeMaps::CountTraps() { skeleton_->bss->counts_traps = true; }

void ProbeMaps::SetSteppedWeight(uint32_t weight) { skeleton_->bss->stepped_weight = weight; }

absl::StatusOr<uint32_t> ProbeMaps::LoadRows(const ObjectFile& file) {
  const std::vector<UnwindRow>& rows = file.unwind_table().rows;
  if (options_.unwind != Unwind::kDwarf || rows.empty() || rows.back().address > UINT32_MAX) {
    return 0;
  }
  if (!loaded_rows_.insert(file.id()).second) return rows.size();
  abi::RowPageKey key = {static_cast<uint32_t>(file.id()), 0};
  for (size_t first = 0; first < rows.size(); first += abi::kRowsPerPage, ++key.page) {
    abi::RowPage page = {};
    const size_t end = std::min<size_t>(first + abi::kRowsPerPage, rows.size());
    std::transform(rows.data() + first, rows.data() + end, page.rows, Pack);
    if (!Store(skeleton_->maps.row_pages, &key, &page)) {
      UnloadRows(file);
      return absl::ResourceExhaustedError("there is no room for more unwind tables");
    }
  }
  return rows.size();
}

void ProbeMaps::UnloadRows(const ObjectFile& file) {
  if (loaded_rows_.erase(file.id()) == 0) return;
  std::vector<abi::RowPageKey> keys;
  for (size_t first = 0; first < file.unwind_table().rows.size(); first += abi::kRowsPerPage) {
    keys.push_back({static_cast<uint32_t>(file.id()), static_cast<uint32_t>(keys.size())});
  }
  DeleteKeys(bpf_map__fd(skeleton_->maps.row_pages), keys);
}

// A walk that misses a range, because it is going or was never stored, hands its stack to user
// space.
void ProbeMaps::PublishCode(abi::Process& process, const std::vector<abi::CodeRange>& ranges) {
  std::vector<abi::CodeKey> old_keys;
  for (uint32_t i = 0; i < process.code_count; ++i) old_keys.push_back({process.code_version, i});
  std::vector<abi::CodeKey> keys;
  ++code_version_;
  for (uint32_t i = 0; i < ranges.size(); ++i) keys.push_back({code_version_, i});
  const bpf_map* map = skeleton_->maps.code_ranges;
  auto stored = static_cast<uint32_t>(keys.size());
  if (bpf_map_update_batch(bpf_map__fd(map), keys.data(), ranges.data(), &stored, nullptr) != 0) {
    for (size_t i = 0; i < keys.size(); ++i) Store(map, &keys[i], &ranges[i]);
  }
  Shared(process.code_version) = code_version_;
  Shared(process.code_count) = keys.size();
  DeleteKeys(bpf_map__fd(skeleton_->maps.code_ranges), old_keys);
}

absl::Status ProbeMaps::ForgetSentStacks() {
  const bpf_map* map = skeleton_->maps.sent_stacks;
  uint32_t count = bpf_map__max_entries(map);
  std::vector<uint32_t> keys(count);
  std::iota(keys.begin(), keys.end(), 0);
  const std::vector<char> zeros(size_t{count} * bpf_map__value_size(map));
  if (bpf_map_update_batch(bpf_map__fd(map), keys.data(), zeros.data(), &count, nullptr) != 0)
    return ErrnoError("cannot clear the table of sent stacks");
  return absl::OkStatus();
}

std::vector<uint64_t> ProbeMaps::ReadTrace(int64_t trace) const {
  std::vector<uint64_t> addresses(kTraceDepth);
  const auto key = static_cast<uint32_t>(trace);
  if (trace < 0 ||
      bpf_map_lookup_elem(bpf_map__fd(skeleton_->maps.stack_traces), &key, addresses.data()) != 0) {
    return {};
  }
  return {addresses.begin() + 1, std::find(addresses.begin() + 1, addresses.end(), 0)};
}

}  // namespace mlbpf
