#include "capture/probe_plan.h"

#include <unistd.h>

#include <algorithm>
#include <climits>

#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "capture/plan_builder.h"
#include "capture/processor.h"
#include "model/site.h"

namespace mlbpf {
namespace {

constexpr char kCxxRuntime[] = "_ZSt15get_new_handlerv";  // std::get_new_handler()
constexpr char kMarkProvider[] = "mlbpf_";
constexpr char kUsableSize[] = "malloc_usable_size";

// A static function that happens to be called malloc is no allocator, unless other signs say so.
const ElfSymbol* Function(const ObjectFile& file, const std::string& name, bool must_be_global) {
  const ElfSymbol* symbol = file.Symbol(name);
  return symbol && symbol->function && (symbol->global || !must_be_global) ? symbol : nullptr;
}

std::vector<std::string> NamesOf(const Allocator& allocator, const std::string& prefix) {
  std::vector<std::string> names;
  for (const std::string& name : allocator.signature) names.push_back(prefix + name);
  for (const TracedFunction& function : allocator.functions)
    names.push_back(prefix + function.name);
  names.insert(names.end(), allocator.hooks.begin(), allocator.hooks.end());
  return names;
}

std::string FindPrefix(ObjectFile& file, const Allocator& allocator) {
  const std::string& telltale = allocator.signature.front();
  if (!allocator.prefixable || file.Symbol(telltale)) return "";
  for (const ElfSymbol& symbol : file.summary().symbols) {
    if (!symbol.function || !symbol.name.ends_with(telltale)) continue;
    std::string prefix = symbol.name.substr(0, symbol.name.size() - telltale.size());
    file.LookUpMore({.names = NamesOf(allocator, prefix)});
    return prefix;
  }
  return "";
}

// glibc's malloc.c is one run of code, and nothing but its names tells where that lies.
AddressRange OwnCode(const ObjectFile& file) {
  AddressRange range = {UINT64_MAX, 0};
  for (const char* name : {"malloc", "free", "realloc", "calloc", "memalign", "posix_memalign"}) {
    if (const ElfSymbol* symbol = file.Symbol(name)) {
      range = {std::min(range.start, symbol->address),
               std::max(range.end, symbol->address + symbol->size)};
    }
  }
  return range;
}

// The address that a pointer variable holds in the file, or 0.
uint64_t FirstValueOf(const ObjectFile& file, const std::string& variable) {
  const ElfSymbol* symbol = file.Symbol(variable);
  if (symbol == nullptr) return 0;
  for (const LoadSegment& segment : file.summary().segments) {
    const uint64_t offset = symbol->address - segment.range.start;
    if (offset >= segment.file_size) continue;
    uint64_t value = 0;
    const auto position = static_cast<off_t>(segment.file_offset + offset);
    return pread(file.fd(), &value, file.word_size(), position) == file.word_size() ? value : 0;
  }
  return 0;
}

void AddMappers(const ObjectFile& file, const Allocator& allocator, ProbePlan& plan) {
  for (const ElfSymbol& symbol : file.summary().symbols) {
    const std::string name = symbol.name.substr(0, symbol.name.find('.'));
    if (std::ranges::any_of(allocator.mappers,
                            [&](const std::string& end) { return name.ends_with(end); })) {
      plan.mappers.push_back({symbol.address, symbol.address + symbol.size});
    }
  }
}

void AddCxxOperators(const ObjectFile& file, PlanBuilder& builder, ProbePlan& plan) {
  const bool serves = plan.allocator_library;
  const bool wraps = !serves && file.Symbol(kCxxRuntime) != nullptr;
  for (const TracedFunction& function : CxxOperators(file.word_size(), wraps)) {
    const ElfSymbol* symbol = Function(file, function.name, false);
    if (symbol == nullptr) continue;
    if (!serves && !wraps) {
      plan.replaces_new = true;
      continue;
    }
    builder.AddFunction(function, symbol->address, kMallocHeapId);
    if (function.role == abi::kWrapAllocate) {
      plan.new_wrappers.push_back({symbol->address, symbol->address + symbol->size});
    }
  }
}

void AddLoaderHook(const ObjectFile& file, PlanBuilder& builder, ProbePlan& plan) {
  const ElfSymbol* hook = Function(file, kLoaderHook, false);
  const ElfSymbol* direct = file.Symbol(kLoaderState);
  const ElfSymbol* state = direct ? direct : file.Symbol(kLoaderStatePointer);
  if (hook == nullptr || state == nullptr || kOnMips) return;
  builder.AddFunction({.name = kLoaderHook,
                       .role = abi::kLoaderChange,
                       .flags = static_cast<uint8_t>(direct ? 0 : abi::kStateIsPointer)},
                      hook->address, kMallocHeapId, {state->address, state->address + 1});
  plan.is_loader = true;
}

void AddHeap(const ObjectFile& file, const Heap& heap, HeapId id, PlanBuilder& builder,
             ProbePlan& plan) {
  const bool has_wrappers = file.Symbol(kLibcStart) != nullptr || plan.allocator_library;
  if (heap.built_in ? !has_wrappers : !heap.library.empty() && !file.IsCalled(heap.library)) return;
  // On MIPS a wrapper may be too short for this lane, and half of a heap would mislead.
  for (const TracedFunction& function : heap.functions) {
    const ElfSymbol* symbol = Function(file, function.name, false);
    if (heap.built_in && symbol && !builder.Place(function, symbol->address)) return;
  }
  for (const TracedFunction& function : heap.functions) {
    // Overloads, static functions and symbol versions may share a name.
    for (const ElfSymbol& symbol : file.summary().symbols) {
      if (symbol.name != function.name || !symbol.function) continue;
      builder.AddFunction(function, symbol.address, id);
      if (!heap.built_in) plan.heaps |= uint64_t{1} << static_cast<int>(id);
    }
  }
}

}  // namespace

ProbePlanner::ProbePlanner(const CaptureOptions& options) : options_(options) {
  heap_names_.emplace_back(kMallocHeap);
  for (const Heap& heap : options_.heaps) heap_names_.push_back(heap.name);
}

SymbolQuery ProbePlanner::Query() const {
  std::set<std::string> names = {kLoaderHook, kLoaderState, kLoaderStatePointer,
                                 kLibcStart,  kCxxRuntime,  kUsableSize};
  names.insert(std::begin(kLibcMappers), std::end(kLibcMappers));
  SymbolQuery query;
  for (const Allocator& allocator : Allocators()) {
    for (std::string& name : NamesOf(allocator, options_.symbols_prefix)) names.insert(name);
    if (allocator.prefixable) query.suffixes.push_back(allocator.signature.front());
    std::ranges::copy(allocator.mappers, std::back_inserter(query.suffixes));
  }
  for (const int word_size : {4, 8}) {
    for (const TracedFunction& function : CxxOperators(word_size, true))
      names.insert(function.name);
  }
  for (const Heap& heap : options_.heaps) {
    for (const TracedFunction& function : heap.functions) {
      if (heap.built_in) {
        names.insert(function.name);
      } else {
        query.source_names.push_back(function.name);
      }
    }
  }
  query.names.assign(names.begin(), names.end());
  return query;
}

std::optional<HeapId> ProbePlanner::FindHeap(const std::string& name) const {
  const auto heap = std::ranges::find(heap_names_, name);
  if (heap == heap_names_.end()) return std::nullopt;
  return static_cast<HeapId>(heap - heap_names_.begin());
}

const ProbePlan& ProbePlanner::Plan(ObjectFile& file, int lane) {
  const auto [entry, is_new] = plans_.try_emplace({file.id(), lane, ""});
  ProbePlan& plan = entry->second;
  if (!is_new || !IsOwnMachine(file.summary().machine, file.word_size())) return plan;

  PlanBuilder builder(file, options_, plan, lane);
  AddLoaderHook(file, builder, plan);
  if (options_.probes_heaps) {
    AddAllocator(file, builder, plan);
    AddCxxOperators(file, builder, plan);
    for (const Heap& heap : options_.heaps)
      AddHeap(file, heap, *FindHeap(heap.name), builder, plan);
    AddMarks(file, builder, plan);
  }
  builder.Finish();
  for (const Heap& heap : options_.heaps) {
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

void ProbePlanner::AddAllocator(ObjectFile& file, PlanBuilder& builder, ProbePlan& plan) const {
  if (!options_.object.empty() && !file.IsCalled(options_.object)) return;
  // Before glibc 2.32 the loader exported the stand-in that serves it until libc is there.
  if (file.Symbol(kLoaderHook) && !file.Symbol(kLibcStart)) return;
  const bool overridden = !options_.object.empty() || !options_.symbols_prefix.empty();

  for (const Allocator& allocator : Allocators()) {
    const std::string prefix =
        options_.symbols_prefix.empty() ? FindPrefix(file, allocator) : options_.symbols_prefix;
    const bool must_be_global = &allocator == &Allocators().back() && !overridden;
    if (!std::ranges::all_of(allocator.signature, [&](const std::string& name) {
          const ElfSymbol* symbol = file.Symbol(prefix + name);
          return symbol != nullptr && (symbol->global || !must_be_global);
        })) {
      continue;
    }
    const AddressRange own_code = allocator.frees_again ? OwnCode(file) : AddressRange();
    std::vector<TracedFunction> functions = allocator.functions;
    if (allocator.glibc_chunks && options_.checks_overflows) {
      functions.insert(functions.begin(),
                       {.name = kUsableSize, .role = abi::kAskSize, .address = 1});
    }
    for (TracedFunction& function : functions) {
      const ElfSymbol* symbol = Function(file, prefix + function.name, must_be_global);
      if (symbol == nullptr) continue;
      function.glibc_chunks = allocator.glibc_chunks;
      builder.AddFunction(
          function,
          allocator.follow_jump ? SkipLeadingJump(file, symbol->address) : symbol->address,
          kMallocHeapId, own_code);
    }
    for (const std::string& hook : allocator.hooks) {
      if (const uint64_t function = FirstValueOf(file, hook)) builder.AddHook(function);
    }
    AddMappers(file, allocator, plan);
    plan.allocators.push_back(allocator.name);
    plan.allocator_library |= allocator.is_library;
    plan.heaps |= 1;
    // A static executable can hold a prefixed allocator beside the C library's.
    if (prefix.empty() || overridden) return;
  }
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
  if (const ElfSymbol* symbol = Function(file, function, true)) {
    builder.AddReturnsOf(symbol->address, function);
  }
  if (escaping_.contains(function)) builder.AddCallersOf(function);
  return plan;
}

}  // namespace mlbpf
