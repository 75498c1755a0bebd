#include "probes/probe_plan.h"

#include <algorithm>
#include <climits>

#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "arch/processor.h"
#include "model/site.h"
#include "probes/allocator_plan.h"
#include "probes/plan_builder.h"
#include "runtimes/runtimes.h"

namespace mlbpf {
namespace {

constexpr char kMarkProvider[] = "mlbpf_";

void AddLoaderHook(const ObjectFile& file, PlanBuilder& builder, ProbePlan& plan) {
  const ElfSymbol* hook = file.Function(kLoaderHook);
  const ElfSymbol* direct = file.Symbol(kLoaderState);
  const ElfSymbol* state = direct ? direct : file.Symbol(kLoaderStatePointer);
  if (hook == nullptr || state == nullptr || kOnMips) return;
  builder.AddFunction({.name = kLoaderHook,
                       .role = abi::kLoaderChange,
                       .flags = static_cast<uint8_t>(direct ? 0 : abi::kStateIsPointer)},
                      hook->address, kMallocHeapId, {state->address, state->address + 1});
  plan.is_loader = true;
}

void AddHeap(const ObjectFile& file, const HeapSpec& heap, HeapId id, PlanBuilder& builder,
             ProbePlan& plan) {
  const bool has_wrappers = heap.required_symbol.empty()
                                ? file.Symbol(kLibcStart) || plan.has_other_allocator
                                : file.Symbol(heap.required_symbol) != nullptr;
  if (heap.built_in ? !has_wrappers : !heap.library.empty() && !file.IsCalled(heap.library)) return;
  // On MIPS a wrapper may be too short to have this probe slot, and half of a heap would mislead.
  for (const TracedFunction& function : heap.functions) {
    const ElfSymbol* symbol = file.Function(function.name);
    if (heap.built_in && symbol && !builder.Place(function, symbol->address)) return;
  }
  for (const TracedFunction& function : heap.functions) {
    // Overloads, static functions and symbol versions may share a name.
    for (const ElfSymbol& symbol : file.summary().symbols) {
      if (symbol.name != function.name || !symbol.function) continue;
      // Go moves stacks, and a return that has been tampered with ends the program. Its names have
      // dots.
      if (file.summary().written_in_go && symbol.name.find('.') != std::string::npos) {
        plan.status.Update(absl::FailedPreconditionError(
            symbol.name + " is Go code, whose returns cannot be probed safely"));
        continue;
      }
      builder.AddFunction(function, symbol.address, id);
      if (!heap.built_in) plan.heaps |= uint64_t{1} << static_cast<int>(id);
    }
  }
}

}  // namespace

ProbePlanner::ProbePlanner(const ProbeOptions& options) : options_(options) {
  heap_names_.emplace_back(kMallocHeap);
  for (const HeapSpec& heap : options_.heaps) heap_names_.push_back(heap.name);
}

SymbolQuery ProbePlanner::Query() const {
  SymbolQuery query = {.names = RuntimeSymbols()};
  std::vector<std::string>& names = query.names;
  names.insert(names.end(),
               {kLoaderHook, kLoaderState, kLoaderStatePointer, kLibcStart, kThreadStateField});
  std::ranges::copy(kLibcMappers, std::back_inserter(names));
  std::ranges::copy(kLibcEndings, std::back_inserter(names));
  std::ranges::copy(kLibcWaits, std::back_inserter(names));
  AskForAllocators(options_, query);
  for (const HeapSpec& heap : options_.heaps) {
    for (const TracedFunction& function : heap.functions) {
      (heap.built_in ? names : query.source_names).push_back(function.name);
    }
  }
  std::ranges::sort(names);
  names.erase(std::unique(names.begin(), names.end()), names.end());
  return query;
}

std::optional<HeapId> ProbePlanner::FindHeap(const std::string& name) const {
  const auto heap = std::ranges::find(heap_names_, name);
  if (heap == heap_names_.end()) return std::nullopt;
  return static_cast<HeapId>(heap - heap_names_.begin());
}

const ProbePlan& ProbePlanner::Plan(ObjectFile& file, int mips_slot) {
  const auto [entry, is_new] = plans_.try_emplace({file.id(), mips_slot, ""});
  ProbePlan& plan = entry->second;
  if (!is_new || !IsOwnMachine(file.summary().machine, file.word_size())) return plan;

  PlanBuilder builder(file, options_, plan, mips_slot);
  AddLoaderHook(file, builder, plan);
  if (options_.probes_heaps) {
    PlanMallocHeap(options_, file, builder, plan);
    for (const HeapSpec& heap : options_.heaps)
      AddHeap(file, heap, *FindHeap(heap.name), builder, plan);
    AddMarks(file, builder, plan);
  }
  builder.Finish();
  for (const HeapSpec& heap : options_.heaps) {
    if (heap.built_in || !(heap.library.empty() || file.IsCalled(heap.library))) continue;
    for (const std::string& function : plan.functions) found_.emplace(heap.name, function);
  }
  escaping_.insert(plan.escaping.begin(), plan.escaping.end());
  plan.tail_imports.insert(plan.escaping.begin(), plan.escaping.end());
  return plan;
}

void ProbePlanner::Forget(const ObjectFile& file) {
  plans_.erase(plans_.lower_bound({file.id(), 0, ""}),
               plans_.lower_bound({file.id(), INT_MAX, ""}));
}

void ProbePlanner::AddMarks(const ObjectFile& file, PlanBuilder& builder, ProbePlan& plan) {
  for (const UsdtMark& mark : file.summary().marks) {
    absl::string_view provider = mark.provider;
    if (!absl::ConsumePrefix(&provider, kMarkProvider)) continue;
    const std::string name(provider);
    if (IsBuiltInHeap(name)) {
      plan.status.Update(absl::FailedPreconditionError("a mark names the built-in heap " + name));
      continue;
    }
    if (!FindHeap(name)) {
      if (heap_names_.size() == abi::kMaxHeaps) {
        plan.status.Update(absl::ResourceExhaustedError(
            absl::StrCat("there are more than ", abi::kMaxHeaps, " heaps")));
        continue;
      }
      heap_names_.push_back(name);
    }
    builder.AddMark(mark, *FindHeap(name));
    plan.heaps |= uint64_t{1} << static_cast<int>(*FindHeap(name));
  }
}

const ProbePlan& ProbePlanner::PlanReturns(ObjectFile& file, const std::string& function) {
  const auto [entry, is_new] = plans_.try_emplace({file.id(), 0, function});
  ProbePlan& plan = entry->second;
  if (!is_new) return plan;
  plan.covered = Plan(file).covered;
  if (!file.Symbol(function)) file.LookUpMore({.names = {function}});
  PlanBuilder builder(file, options_, plan);
  if (const ElfSymbol* symbol = file.Function(function, /*must_be_global=*/true)) {
    builder.AddReturnsOf(symbol->address, function);
  }
  if (escaping_.contains(function)) builder.AddCallersOf(function);
  return plan;
}

}  // namespace mlbpf
