#include "heaps/code_classifier.h"

#include <algorithm>
#include <iterator>
#include <optional>
#include <vector>

#include "absl/strings/str_cat.h"
#include "allocators/allocator.h"
#include "allocators/traced_function.h"
#include "base/address_range.h"
#include "base/units.h"
#include "probes/probe_plan.h"
#include "symbolizer/elf/elf_reader.h"
#include "target/code_map.h"
#include "target/libc_symbols.h"

namespace mlbpf {
bool CodeClassifier::IsExecutable(ModuleId module) const {
  return std::ranges::any_of(process_.code().code(), [&](const LoadedCode& loaded) {
    return loaded.executable && loaded.file->id() == module;
  });
}

bool CodeClassifier::IsAllocator(RawFrame caller) const {
  return caller.module != kNoModule &&
         engine_.planner().Plan(engine_.files().Get(caller.module)).is_allocator_library &&
         !IsExecutable(caller.module);
}

MappingOwner CodeClassifier::OwnerOfMapping(const FinishedCall& call, RawFrame caller) const {
  if (call.inside_allocator || IsAllocator(caller)) return MappingOwner::kAllocator;
  if (caller.module == kNoModule) return MappingOwner::kProgram;
  ObjectFile& file = engine_.files().Get(caller.module);
  for (const AddressRange& mapper : engine_.planner().Plan(file).mappers) {
    if (mapper.Contains(caller.offset - 1)) return MappingOwner::kAllocator;
  }
  if (!file.Symbol(kLibcStart) && !file.Symbol(kLoaderHook)) return MappingOwner::kProgram;
  if (!IsExecutable(caller.module)) {
    // glibc's free trims the heap.
    return call.call == SystemCall::kMoveBreak ? MappingOwner::kAllocator : MappingOwner::kRuntime;
  }
  const auto is_caller = [&](const char* name) {
    const ElfSymbol* function = file.Symbol(name);
    return function && caller.offset - function->address <= function->size;
  };
  return std::ranges::any_of(kLibcMappers, is_caller) ? MappingOwner::kRuntime
                                                      : MappingOwner::kProgram;
}

bool CodeClassifier::IsOperatorNew(RawFrame caller) const {
  return caller.module != kNoModule &&
         std::ranges::any_of(
             engine_.planner().Plan(engine_.files().Get(caller.module)).new_wrappers,
             [&](const AddressRange& wrapper) { return wrapper.Contains(caller.offset - 1); });
}

bool CodeClassifier::HasGlibcChunks(RawFrame frame) const {
  return frame.module != kNoModule &&
         std::ranges::any_of(engine_.planner().Plan(engine_.files().Get(frame.module)).allocators,
                             &Allocator::glibc_chunks);
}

void CodeClassifier::AddAllocatorMemory(ScanRequest& request) const {
  for (const LoadedCode& loaded : process_.code().code()) {
    if (loaded.file == nullptr) continue;
    for (const Allocator* allocator : engine_.planner().Plan(*loaded.file).allocators) {
      for (const LoadSegment& segment : loaded.file->summary().segments) {
        if (allocator->glibc_chunks && segment.writable)
          request.arena_data.push_back(loaded.InMemory(segment));
      }
      if (allocator->find_records != nullptr) request.find_records = allocator->find_records;
      // A static program has no loader that could donate.
      if (allocator->find_donated_memory != nullptr && !loaded.executable) {
        std::ranges::copy(allocator->find_donated_memory(process_.code()),
                          std::back_inserter(request.allocator_memory));
      }
    }
  }
}

bool CodeClassifier::MayUseSpareBytes() const {
  for (const LoadedCode& loaded : process_.code().code()) {
    if (loaded.file == nullptr) continue;
    const ProbePlan& plan = engine_.planner().Plan(*loaded.file);
    // A file that embeds an allocator asks it without an import.
    if (plan.has_other_allocator && (loaded.executable || !plan.is_allocator_library)) return true;
    if (!plan.allocators.empty()) continue;
    for (const Allocator& allocator : Allocators()) {
      for (const std::string& name : allocator.size_functions) {
        if (loaded.file->Imports(name)) return true;
      }
    }
  }
  return false;
}

ObjectFile* CodeClassifier::FindFile(absl::FunctionRef<bool(ObjectFile&)> matches) const {
  for (const LoadedCode& loaded : process_.code().code()) {
    if (loaded.file != nullptr && matches(*loaded.file)) return loaded.file;
  }
  return nullptr;
}

HeldBy CodeClassifier::HolderOf(RawFrame caller) const {
  if (caller.module == kNoModule) return HeldBy::kPointer;
  const ObjectFile& file = engine_.files().Get(caller.module);
  const bool is_loader = file.Symbol(kLoaderHook) && !file.Symbol(kLibcStart);
  if (is_loader || IsJvm(file)) return HeldBy::kRoundedPointer;
  return file.IsCalled("fontconfig") ? HeldBy::kOffset : HeldBy::kPointer;
}

bool CodeClassifier::MayMissBlocks() const {
  return FindFile([&](ObjectFile& file) { return engine_.planner().Plan(file).may_miss_blocks; });
}

bool CodeClassifier::UsesTimers() const {
  return FindFile([](ObjectFile& file) { return file.Imports("timer_create"); });
}

bool CodeClassifier::HasGlibSlices() const { return FindFile(mlbpf::HasGlibSlices); }

std::string CodeClassifier::RuntimeMemory() const {
  const ObjectFile* file = FindFile([](ObjectFile& one) { return !RuntimeMemoryOf(one).empty(); });
  return file == nullptr ? "" : RuntimeMemoryOf(*file);
}

std::function<std::string(uint64_t)> CodeClassifier::GlobalSymbolizer(
    Symbolizer& symbolizer) const {
  struct Segment {
    AddressRange range;
    uint64_t bias;
    OpenModule module;
  };
  std::vector<Segment> segments;
  for (const LoadedCode& loaded : process_.code().code()) {
    if (loaded.file == nullptr) continue;
    for (const LoadSegment& segment : loaded.file->summary().segments) {
      segments.push_back({loaded.InMemory(segment), loaded.bias, loaded.file->module()});
    }
  }
  return [segments, &symbolizer](uint64_t address) -> std::string {
    const auto segment = std::ranges::find_if(
        segments, [&](const Segment& each) { return each.range.Contains(address); });
    if (segment == segments.end()) return "";
    const std::string& path = segment->module.path;
    const std::optional<DataSymbol> symbol =
        symbolizer.NameData(segment->module.Borrow(), address - segment->bias)
            .value_or(std::nullopt);
    if (!symbol) return absl::StrCat(FormatAddress(address - segment->bias), " in ", path);
    return absl::StrCat(symbol->name, symbol->offset ? absl::StrCat("+", symbol->offset) : "",
                        " in ", path);
  };
}

}  // namespace mlbpf
