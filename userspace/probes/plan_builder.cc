#include "probes/plan_builder.h"

#include <algorithm>

#include "absl/strings/str_split.h"
#include "arch/processor.h"

namespace mlbpf {
namespace {

constexpr uint8_t kResultOperand = abi::kOperandRegister + int{abi::kRegResult};

// What one more probe is worth, in traps for each call of malloc. A perf uprobe takes 100 ms to
// close.
constexpr double kProbePrice = 0.01;
constexpr double kPerfProbePrice = 0.4;

// The loader picks these for the processor, so their code cannot be found by name.
bool ReturnsFirstArgument(const std::string& name) {
  return name == "memset" || name == "memcpy" || name == "memmove" || name == "strcpy" ||
         name == "strncpy" || name == "strcat";
}

bool NeedsReturn(const TracedFunction& function) {
  if (function.role == abi::kWrapAllocate) return function.may_leave;
  return function.role == abi::kAllocate || function.role == abi::kResize ||
         function.role == abi::kReport;
}

}  // namespace

void PlanBuilder::AddFunction(const TracedFunction& function, uint64_t address, HeapId heap,
                              AddressRange own_code) {
  plan_.functions.insert(function.name);
  for (Entry& entry : entries_) {
    if (entry.address != address || entry.heap != heap) continue;
    entry.function.family |= function.family;
    // It cannot be told through which name a call came, and so which arguments it has.
    if (function.size != entry.function.size || function.extra != entry.function.extra ||
        !(function.traits & abi::kKnowsAlignment)) {
      entry.function.traits &= ~abi::kKnowsAlignment;
    }
    entry.function.may_leave |= function.may_leave;
    entry.function.calls = std::max(entry.function.calls, function.calls);
    return;
  }
  if (!OnlyForwards(function, address)) entries_.push_back({function, address, heap, own_code});
}

bool PlanBuilder::OnlyForwards(const TracedFunction& function, uint64_t address) const {
  if (function.forwards_to.empty() || function.forwards_to == function.name) return false;
  // The short wrappers of glibc and libstdc++ would leave few probe slots.
  if (kOnMips) return function.role != abi::kRelease;
  const absl::StatusOr<FunctionExits> exits = FindExits(file_, address, {});
  return exits.ok() && !exits->makes_calls && exits->unknown_jumps.empty() &&
         exits->import_jumps.size() == 1 &&
         exits->import_jumps.begin()->second == function.forwards_to;
}

bool PlanBuilder::UsesTrampoline(const TracedFunction& function) const {
  return *options_.return_trampolines && NeedsReturn(function) && !function.may_leave;
}

// The header puts each argument in a register: "8@%rdi 8@%rsi".
void PlanBuilder::AddMark(const UsdtMark& mark, HeapId heap) {
  std::vector<uint8_t> operands;
  for (absl::string_view argument : absl::StrSplit(mark.arguments, ' ', absl::SkipEmpty())) {
    const std::optional<Register> reg =
        RegisterNamed(argument.substr(argument.find_last_of("@%") + 1));
    if (reg) operands.push_back(abi::kOperandRegister + *reg);
  }
  abi::Probe probe = {
      .flags = abi::kMark, .heap = static_cast<uint8_t>(heap), .family = abi::kFamilyMalloc};
  if (mark.name == "alloc" && operands.size() == 2) {
    probe.role = abi::kAllocate;
    probe.out = operands[0];
    probe.size = operands[1];
  } else if (mark.name == "resize" && operands.size() == 3) {
    probe.role = abi::kResize;
    probe.address = operands[0];
    probe.out = operands[1];
    probe.size = operands[2];
  } else if (mark.name == "free" && operands.size() == 1) {
    probe.role = abi::kRelease;
    probe.address = operands[0];
  } else {
    plan_.status.Update(absl::FailedPreconditionError("a mark is not one of mlbpf/annotate.h's"));
    return;
  }
  // The linker leaves the notes of functions that it has dropped.
  constexpr absl::string_view kNop = kOnX86 ? "\x90" : "\x1f\x20\x03\xd5";
  if (file_.Bytes({mark.address, mark.address + kNop.size()}) == kNop) Put(mark.address, probe);
}

// Nothing if the function's returns are seen already, or cannot be.
std::optional<FunctionExits> PlanBuilder::Cover(uint64_t address, const std::string& name) {
  if (plan_.covered.contains(address)) return std::nullopt;
  absl::StatusOr<FunctionExits> exits = FindExits(file_, address, plan_.covered);
  if (!exits.ok()) {
    plan_.status.Update(WithContext(exits.status(), "cannot find where " + name + " returns"));
    return std::nullopt;
  }
  plan_.covered.insert(address);
  return *std::move(exits);
}

void PlanBuilder::AddReturnsOf(uint64_t address, const std::string& name) {
  if (const std::optional<FunctionExits> exits = Cover(address, name)) {
    AddReturnInstructions(*exits);
    AddJumpsOut(*exits, /*is_allocator=*/false);
  }
}

// glibc 2.43 sets up a thread's cache in its first free, and then starts that call again.
void PlanBuilder::AddJumpsBackTo(uint64_t function) {
  const absl::StatusOr<FunctionExits> exits = FindExits(file_, function, {});
  if (!exits.ok()) return;
  for (const auto& [address, jump] : exits->instructions) {
    if (!jump.IsDirectJump() || jump.target != function) continue;
    Put(address,
        abi::Probe{.role = abi::kReenter, .stepped = !jump.emulated, .condition = jump.condition});
  }
}

void PlanBuilder::AddReturnInstructions(const FunctionExits& exits) {
  for (const uint64_t site : exits.returns) {
    AddExit(exits.instructions.at(site), {.role = abi::kReturnSite, .address = kResultOperand});
  }
}

void PlanBuilder::AddJumpsOut(const FunctionExits& exits, bool is_allocator) {
  for (const uint64_t site : exits.unknown_jumps) {
    AddExit(exits.instructions.at(site), {.role = abi::kUnknownJump});
  }
  const std::vector<Register> arguments = ArgumentRegisters(file_.word_size());
  const uint8_t first_argument =
      arguments.empty() ? abi::kOperandStack + 1 : abi::kOperandRegister + arguments.front();
  for (const auto& [site, import] : exits.import_jumps) {
    // Within glibc the slot has no name. The only such jump from an allocator is calloc's to
    // memset.
    if (ReturnsFirstArgument(import) || (import.empty() && is_allocator)) {
      AddExit(exits.instructions.at(site),
              {.role = abi::kReturnSite, .address = first_argument, .zeroed = abi::kAllZeroed});
    } else if (import.empty()) {
      AddExit(exits.instructions.at(site), {.role = abi::kUnknownJump});
    } else {
      plan_.tail_imports.insert(import);
    }
  }
}

// Other processors emulate the return itself. A string, or a result that is stored through an
// argument, is there only at the end, and nothing is known of what else a resource's function does
// on its way out.
bool PlanBuilder::ReturnsEarly(const Entry& entry) {
  return kOnX86 && entry.exits && entry.site && entry.function.out == 0 &&
         !(entry.function.traits & abi::kMakesString) &&
         (entry.heap == kMallocHeapId || entry.function.role == abi::kReport);
}

std::vector<ReturnSite> PlanBuilder::PlaceEarlyReturns() const {
  std::vector<ReturningFunction> functions;
  bool has_guards = false;
  for (const Entry& entry : entries_) {
    if (!ReturnsEarly(entry)) continue;
    functions.push_back({&*entry.exits, entry.address, entry.site->address, entry.function.calls});
    has_guards |= options_.checks_overflows && entry.function.glibc_chunks;
  }
  // The bytes behind a block are noted at its site, and a watchpoint may be set on them there.
  const LateStores stores = !has_guards                     ? LateStores::kAny
                            : options_.watched_site.empty() ? LateStores::kOutsideBlock
                                                            : LateStores::kNone;
  return PlaceReturns(functions, stores,
                      options_.link_method == LinkMethod::kPerf ? kPerfProbePrice : kProbePrice);
}

void PlanBuilder::AddReturnSite(const ReturnSite& site) {
  const Ending& ending = site.ending;
  const bool is_plain = ending == Ending() && site.condition == abi::kAlways;
  if (is_plain && !exits_.insert(site.address).second) return;
  Put(site.address,
      abi::Probe{.stack_moved = static_cast<int16_t>(ending.distance),
                 .role = abi::kReturnSite,
                 .address = static_cast<uint8_t>(
                     ending.result ? abi::kOperandRegister + *ending.result : abi::kOperandNone),
                 .extra = static_cast<uint8_t>(abi::kOperandRegister + ending.frame),
                 .stepped = !site.emulated,
                 .condition = site.condition,
                 .zeroed = ending.zeroed});
}

bool PlanBuilder::MayEscape(const Entry& entry) const {
  if (entry.heap == kMallocHeapId || entry.function.role == abi::kReport) return false;
  const absl::StatusOr<FunctionExits> exits = FindExits(file_, entry.address, {});
  const auto is_nameless = [](const auto& jump) { return jump.second.empty(); };
  return exits.ok() &&
         (!exits->unknown_jumps.empty() || std::ranges::any_of(exits->import_jumps, is_nameless));
}

void PlanBuilder::AddCallersOf(const std::string& name) {
  std::set<uint64_t> functions;
  for (const ElfSymbol& symbol : file_.summary().symbols) {
    if (symbol.name == name) functions.insert(symbol.address);
  }
  if (functions.empty() && !file_.Imports(name)) return;
  const abi::Probe probe = {
      .stack_moved = static_cast<int16_t>(-file_.word_size() * abi::kPushedWords),
      .role = abi::kReturnSite,
      .address = kResultOperand,
      .stepped = true};
  for (const LoadSegment& segment : file_.summary().segments) {
    if (!segment.executable) continue;
    for (const uint64_t site : FindReturnAddresses(file_, segment.range, functions, name)) {
      Put(site, probe);
    }
  }
}

void PlanBuilder::AddExit(const Instruction& instruction, abi::Probe probe) {
  if (!exits_.insert(instruction.address).second) return;
  probe.stepped = !instruction.emulated;
  probe.condition = instruction.condition;
  Put(instruction.address, probe);
}

// No entry is attached before the probes that see its return. Where an entry and an exit are one
// instruction, the entry then also runs first, because the kernel starts with the newest. Within
// each kind the busiest come last, so that they are the first to come off.
void PlanBuilder::Finish() {
  for (const Entry& entry : entries_) {
    if (UsesTrampoline(entry.function)) plan_.covered.insert(entry.address);
  }
  for (Entry& entry : entries_) {
    entry.site = Place(entry.function, entry.address);
    if (!NeedsReturn(entry.function)) continue;
    entry.exits = Cover(entry.address, entry.function.name);
    if (MayEscape(entry)) plan_.escaping.insert(entry.function.name);
  }
  for (const uint64_t hook : hooks_) {
    if (!*options_.return_trampolines) AddReturnsOf(hook, "a hook of the allocator");
  }
  for (const Entry& entry : entries_) {
    if (!entry.exits) continue;
    if (!ReturnsEarly(entry)) AddReturnInstructions(*entry.exits);
    AddJumpsOut(*entry.exits, entry.heap == kMallocHeapId);
  }
  for (const ReturnSite& site : PlaceEarlyReturns()) AddReturnSite(site);
  for (const Entry& entry : entries_) AddEntry(entry);
}

std::optional<EntrySite> PlanBuilder::Place(const TracedFunction& function,
                                            uint64_t address) const {
  EntryNeeds needs = {.stack_untouched = UsesTrampoline(function)};
  // The kernel's own unwinder takes a push of the frame pointer for a function's first instruction.
  needs.prefers_moved_stack =
      NeedsReturn(function) && !needs.stack_untouched && options_.unwind != Unwind::kFramePointers;
  for (const int argument :
       {function.address, function.size, function.count, function.out, function.extra}) {
    if (argument != 0) needs.arguments.push_back(argument);
  }
  const bool ignores_null = function.role == abi::kRelease || function.role == abi::kWrapRelease ||
                            function.role == abi::kAskSize;
  if (ignores_null && function.failure == 0) needs.null_argument = function.address;
  return kOnMips ? PlaceMipsEntry(file_, address, needs, mips_slot_)
                 : PlaceEntry(file_, address, needs);
}

void PlanBuilder::AddEntry(const Entry& entry) {
  const TracedFunction& function = entry.function;
  if (!entry.site) {
    plan_.status.Update(
        absl::FailedPreconditionError(function.name + " has no safe place for a probe"));
    return;
  }
  EntrySite site = *entry.site;
  const bool narrow = file_.word_size() == 4 || (function.flags & abi::kNarrow);
  abi::Probe probe = {
      .failure = narrow ? static_cast<uint32_t>(function.failure) : function.failure,
      .stack_moved = static_cast<int16_t>(site.stack_moved),
      .role = static_cast<uint8_t>(function.role),
      .flags = function.flags,
      .heap = static_cast<uint8_t>(entry.heap),
      .family = function.family,
      .tag = function.role == abi::kReport ? static_cast<uint8_t>(function.call)
                                           : static_cast<uint8_t>(function.owner_change),
      .address = site.operands[function.address],
      .size = site.operands[function.size],
      .count = site.operands[function.count],
      .out = site.operands[function.out],
      .extra = site.operands[function.extra],
      .stepped = !site.emulated,
      .glibc_chunks = function.glibc_chunks,
      .char_size = function.char_size,
      .traits = function.traits,
  };
  if (entry.own_code.size() > 0) {
    probe.own_code_start = static_cast<int32_t>(entry.own_code.start - site.address);
    probe.own_code_end = static_cast<int32_t>(entry.own_code.end - site.address);
  }
  if (UsesTrampoline(function)) Put(site.address, std::nullopt);
  Put(site.address, probe);
}

void PlanBuilder::Put(uint64_t address, std::optional<abi::Probe> probe) {
  const std::optional<uint64_t> offset = file_.FileOffset(address);
  if (offset) {
    plan_.probes.push_back({*offset, probe});
  } else {
    plan_.status.Update(absl::DataLossError("a function's symbol points outside the code"));
  }
}

}  // namespace mlbpf
