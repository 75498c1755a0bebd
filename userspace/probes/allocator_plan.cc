#include "probes/allocator_plan.h"

#include <algorithm>
#include <filesystem>

#include "allocators/allocator.h"
#include "allocators/standard_functions.h"
#include "probes/function_exits.h"
#include "runtimes/runtimes.h"

namespace mlbpf {
namespace {

constexpr char kCxxRuntime[] = "_ZSt15get_new_handlerv";  // std::get_new_handler()
std::vector<std::string> NamesOf(const Allocator& allocator, const std::string& prefix) {
  std::vector<std::string> names = allocator.hooks;
  for (const std::vector<std::string>& group : allocator.signature) {
    for (const std::string& name : group) names.push_back(prefix + name);
  }
  for (const TracedFunction& function :
       allocator.functions + allocator.libc_overrides + StandardFunctions()) {
    names.push_back(prefix + function.name);
  }
  return names;
}

std::string FindPrefix(ObjectFile& file, const Allocator& allocator) {
  if (!allocator.prefixable) return "";
  for (const std::string& required_symbol : allocator.signature.front()) {
    if (file.Symbol(required_symbol)) return "";
    for (const ElfSymbol& symbol : file.summary().symbols) {
      if (!symbol.name.ends_with(required_symbol)) continue;
      std::string prefix = symbol.name.substr(0, symbol.name.size() - required_symbol.size());
      file.LookUpMore({.names = NamesOf(allocator, prefix)});
      return prefix;
    }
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

void AddMappers(const ObjectFile& file, const Allocator& allocator, ProbePlan& plan) {
  for (const ElfSymbol& symbol : file.summary().symbols) {
    const std::string name = symbol.name.substr(0, symbol.name.find('.'));
    if (std::ranges::any_of(allocator.mappers,
                            [&](const std::string& end) { return name.ends_with(end); })) {
      plan.mappers.push_back({symbol.address, symbol.address + symbol.size});
    }
  }
}

// The busiest come last, as among the standard functions.
std::vector<TracedFunction> FunctionsToTrace(const ProbeOptions& options, const ObjectFile& file,
                                             const Allocator& allocator, bool only_its_own) {
  if (only_its_own) return allocator.functions;
  std::vector<TracedFunction> functions = allocator.functions + StandardFunctions();
  if (allocator.glibc_chunks && options.checks_overflows) {
    functions.insert(functions.begin(), {.name = kUsableSize, .role = abi::kAskSize, .address = 1});
  }
  // In a static program these are the C library's, and call the allocator.
  return file.Symbol(kLibcStart) ? functions : allocator.libc_overrides + functions;
}

bool HoldsTheLibcAllocator(const ObjectFile& file) {
  return std::ranges::any_of(Allocators(), [&](const Allocator& allocator) {
    return !allocator.internal_symbol.empty() && file.Symbol(allocator.internal_symbol);
  });
}

void AddAllocators(const ProbeOptions& options, ObjectFile& file, PlanBuilder& builder,
                   ProbePlan& plan) {
  if (!options.object.empty() && !file.IsCalled(options.object)) return;
  // Before glibc 2.32 the loader exported the simple allocator that serves it until libc is there.
  if (file.Symbol(kLoaderHook) && !file.Symbol(kLibcStart)) return;
  const bool overridden = !options.object.empty() || !options.symbols_prefix.empty();

  for (const Allocator& allocator : Allocators()) {
    const std::string prefix =
        options.symbols_prefix.empty() ? FindPrefix(file, allocator) : options.symbols_prefix;
    const bool must_be_global = allocator.is_generic && !overridden;
    if (!HasSignature(file, allocator, prefix, must_be_global)) continue;
    if (allocator.may_be_inlined && IsCPython(file)) continue;
    const bool beside_libc = !allocator.library.empty() && HoldsTheLibcAllocator(file);
    const bool may_be_inlined = allocator.may_be_inlined && !IsOwnLibrary(file, allocator) &&
                                !HasSignature(file, allocator, prefix, /*must_be_global=*/true);
    const AddressRange own_code = allocator.frees_again ? OwnCode(file) : AddressRange();
    for (TracedFunction& function :
         FunctionsToTrace(options, file, allocator, beside_libc && prefix.empty())) {
      const ElfSymbol* symbol = file.Function(prefix + function.name, must_be_global);
      if (symbol == nullptr) continue;
      const uint64_t address =
          allocator.follow_jump ? SkipLeadingJump(file, symbol->address) : symbol->address;
      function.glibc_chunks = allocator.glibc_chunks;
      if (may_be_inlined && function.address != 0) function.traits |= abi::kMayBeUnpaired;
      builder.AddFunction(function, address, kMallocHeapId, own_code);
      if (allocator.frees_again && function.name == "free") builder.AddJumpsBackTo(address);
    }
    for (const std::string& hook : allocator.hooks) {
      const ElfSymbol* variable = file.Symbol(hook);
      const uint64_t function = variable ? file.NumberAt(variable->address, file.word_size()) : 0;
      if (function != 0) builder.AddHook(function);
    }
    AddMappers(file, allocator, plan);
    plan.allocators.push_back(&allocator);
    plan.has_other_allocator |= !allocator.library.empty();
    plan.is_allocator_library |= IsOwnLibrary(file, allocator);
    plan.may_miss_blocks |= may_be_inlined;
    plan.heaps |= 1;
    // A static executable can hold another allocator beside the C library's.
    if ((prefix.empty() && !beside_libc) || overridden) return;
  }
}

// The imports that a function calls, by itself or through others of its file. A call that cannot be
// followed counts as one without a name.
void ListCalledImports(ObjectFile& file, uint64_t function, std::set<uint64_t>& visited,
                       std::set<std::string>& imports) {
  constexpr size_t kMostFunctions = 64;
  if (!visited.insert(function).second) return;
  const absl::StatusOr<FunctionExits> exits = FindExits(file, function, {});
  if (!exits.ok() || visited.size() > kMostFunctions) {
    imports.emplace();
    return;
  }
  for (const auto& [address, import] : exits->import_jumps) imports.insert(import);
  for (const auto& [address, call] : exits->instructions) {
    if (call.flow != Instruction::Flow::kCall) continue;
    if (const uint64_t slot = call.target == 0 ? call.slot : StubSlot(file, call.target)) {
      imports.insert(file.ImportAt(slot));
    } else if (call.target != 0) {
      ListCalledImports(file, call.target, visited, imports);
    } else {
      imports.emplace();
    }
  }
}

// Whether the file's operator new takes its memory from no traced function. If it might, it must
// be left alone, since its blocks would lie within those.
bool NewHasOwnMemory(ObjectFile& file, uint64_t operator_new) {
  std::set<uint64_t> visited;
  std::set<std::string> imports;
  ListCalledImports(file, operator_new, visited, imports);
  bool file_allocates = false;
  for (const Allocator& allocator : Allocators()) {
    for (const TracedFunction& function : allocator.functions + StandardFunctions()) {
      if (function.role == abi::kRelease) continue;
      if (imports.contains(function.name)) return false;
      file_allocates |= file.Imports(function.name);
    }
  }
  if (imports.contains("mmap") || imports.contains("mmap64") || imports.contains("sbrk")) {
    return true;
  }
  const auto gives_no_memory = [](const std::string& name) {
    return std::ranges::any_of(
        std::array{"__", "_ZSt", "_ZNSt", "_Unwind", "pthread_", "mem", "abort"},
        [&](const char* start) { return name.starts_with(start); });
  };
  return !file_allocates && std::ranges::all_of(imports, gives_no_memory);
}

void AddCxxOperators(ObjectFile& file, PlanBuilder& builder, ProbePlan& plan) {
  const bool wraps = !plan.has_other_allocator && file.Symbol(kCxxRuntime) != nullptr;
  const bool is_replacement = !plan.has_other_allocator && !wraps;
  const bool is_custom = std::ranges::any_of(plan.allocators, &Allocator::is_generic);
  const ElfSymbol* plain_new = file.Function(file.word_size() == 8 ? "_Znwm" : "_Znwj");
  const bool has_own_memory = is_replacement && plan.allocators.empty() && plain_new != nullptr &&
                              NewHasOwnMemory(file, plain_new->address);
  if (has_own_memory) plan.heaps |= 1;
  plan.new_may_be_inlined = has_own_memory && file.summary().has_interpreter;

  for (TracedFunction& function : CxxOperators(file.word_size(), wraps)) {
    const ElfSymbol* symbol = file.Function(function.name);
    if (symbol == nullptr) continue;
    plan.replaces_new |= is_replacement;
    if (is_replacement && !is_custom && !has_own_memory) continue;
    if (plan.new_may_be_inlined) function.traits |= abi::kMayBeUnpaired;
    builder.AddFunction(function, symbol->address, kMallocHeapId);
    if (function.role == abi::kWrapAllocate) {
      plan.new_wrappers.push_back({symbol->address, symbol->address + symbol->size});
    }
  }
}

}  // namespace

void AskForAllocators(const ProbeOptions& options, SymbolQuery& query) {
  std::vector<std::string>& names = query.names;
  names.insert(names.end(), {kCxxRuntime, kUsableSize});
  for (const Allocator& allocator : Allocators()) {
    std::ranges::move(NamesOf(allocator, options.symbols_prefix), std::back_inserter(names));
    if (!allocator.internal_symbol.empty()) names.push_back(allocator.internal_symbol);
    std::ranges::copy(allocator.mappers, std::back_inserter(query.suffixes));
    if (allocator.prefixable) {
      std::ranges::copy(allocator.signature.front(), std::back_inserter(query.suffixes));
    }
  }
  for (const TracedFunction& function : CxxOperators(4, true) + CxxOperators(8, true)) {
    names.push_back(function.name);
  }
}

void PlanMallocHeap(const ProbeOptions& options, ObjectFile& file, PlanBuilder& builder,
                    ProbePlan& plan) {
  AddAllocators(options, file, builder, plan);
  AddCxxOperators(file, builder, plan);
}

}  // namespace mlbpf
