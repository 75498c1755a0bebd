#include "session/code_facts.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "base/units.h"
#include "capture/runtimes.h"

namespace mlbpf {
namespace {

AddressRange InMemory(const LoadSegment& segment, const LoadedCode& loaded) {
  return {loaded.bias + segment.range.start, loaded.bias + segment.range.end};
}

}  // namespace

bool CodeFacts::IsExecutable(ModuleId module) const {
  return std::ranges::any_of(process_.code().code(), [&](const LoadedCode& loaded) {
    return loaded.executable && loaded.file->id() == module;
  });
}

bool CodeFacts::IsAllocator(RawFrame caller) const {
  return caller.module != kNoModule &&
         tracer_.planner().Plan(tracer_.files().Get(caller.module)).is_allocator_library &&
         !IsExecutable(caller.module);
}

Mapper CodeFacts::MapperOf(const FinishedCall& call, RawFrame caller) const {
  if (call.inside_allocator || IsAllocator(caller)) return Mapper::kAllocator;
  if (caller.module == kNoModule) return Mapper::kProgram;
  ObjectFile& file = tracer_.files().Get(caller.module);
  for (const AddressRange& mapper : tracer_.planner().Plan(file).mappers) {
    if (mapper.Contains(caller.offset - 1)) return Mapper::kAllocator;
  }
  if (!file.Symbol(kLibcStart) && !file.Symbol(kLoaderHook)) return Mapper::kProgram;
  if (!IsExecutable(caller.module)) {
    // glibc's free trims the heap.
    return call.call == SystemCall::kMoveBreak ? Mapper::kAllocator : Mapper::kRuntime;
  }
  const auto is_caller = [&](const char* name) {
    const ElfSymbol* function = file.Symbol(name);
    return function && caller.offset - function->address <= function->size;
  };
  return std::ranges::any_of(kLibcMappers, is_caller) ? Mapper::kRuntime : Mapper::kProgram;
}

bool CodeFacts::IsOperatorNew(RawFrame caller) const {
  return caller.module != kNoModule &&
         std::ranges::any_of(
             tracer_.planner().Plan(tracer_.files().Get(caller.module)).new_wrappers,
             [&](const AddressRange& wrapper) { return wrapper.Contains(caller.offset - 1); });
}

bool CodeFacts::IsGlibc(RawFrame frame) const {
  return frame.module != kNoModule &&
         std::ranges::count(tracer_.planner().Plan(tracer_.files().Get(frame.module)).allocators,
                            std::string("glibc")) > 0;
}

std::vector<AddressRange> CodeFacts::GlibcData() const {
  std::vector<AddressRange> data;
  for (const LoadedCode& loaded : process_.code().code()) {
    if (!loaded.file || !std::ranges::count(tracer_.planner().Plan(*loaded.file).allocators,
                                            std::string("glibc"))) {
      continue;
    }
    for (const LoadSegment& segment : loaded.file->summary().segments) {
      if (segment.writable) data.push_back(InMemory(segment, loaded));
    }
  }
  return data;
}

std::vector<AddressRange> CodeFacts::DonatedMemory() const {
  constexpr uint64_t kPage = 4096;
  std::vector<AddressRange> gaps;
  const std::vector<LoadedCode>& code = process_.code().code();
  if (std::ranges::none_of(code, [&](const LoadedCode& loaded) {
        return loaded.file && !loaded.executable &&
               std::ranges::count(tracer_.planner().Plan(*loaded.file).allocators,
                                  std::string("musl")) != 0;
      })) {
    return gaps;
  }
  for (const LoadedCode& loaded : code) {
    if (loaded.file == nullptr) continue;
    const std::vector<LoadSegment>& segments = loaded.file->summary().segments;
    for (const LoadSegment& segment : segments) {
      if (!segment.writable) continue;
      const AddressRange data = InMemory(segment, loaded);
      for (const AddressRange gap : {AddressRange{data.start & -kPage, data.start},
                                     {data.end, (data.end + kPage - 1) & -kPage}}) {
        const auto is_in_gap = [&](const LoadSegment& other) {
          return InMemory(other, loaded).Overlaps(gap);
        };
        if (std::ranges::none_of(segments, is_in_gap)) gaps.push_back(gap);
      }
    }
  }
  return gaps;
}

bool CodeFacts::MayUseSpareBytes() const {
  for (const LoadedCode& loaded : process_.code().code()) {
    if (loaded.file == nullptr) continue;
    const ProbePlan& plan = tracer_.planner().Plan(*loaded.file);
    // A file that embeds an allocator asks it without an import.
    if (plan.has_other_allocator && (loaded.executable || !plan.is_allocator_library)) return true;
    if (!plan.allocators.empty()) continue;
    for (const char* name :
         {"malloc_usable_size", "nallocx", "sallocx", "tc_malloc_size", "tc_nallocx",
          "mi_usable_size", "mi_good_size", "mi_malloc_size", "mi_malloc_usable_size", "mi_umalloc",
          "mi_ucalloc", "mi_urealloc", "scalable_msize"}) {
      if (loaded.file->Imports(name)) return true;
    }
  }
  return false;
}

ObjectFile* CodeFacts::FindFile(absl::FunctionRef<bool(ObjectFile&)> matches) const {
  for (const LoadedCode& loaded : process_.code().code()) {
    if (loaded.file != nullptr && matches(*loaded.file)) return loaded.file;
  }
  return nullptr;
}

HeldBy CodeFacts::HolderOf(RawFrame caller) const {
  if (caller.module == kNoModule) return HeldBy::kPointer;
  const ObjectFile& file = tracer_.files().Get(caller.module);
  const bool is_loader = file.Symbol(kLoaderHook) && !file.Symbol(kLibcStart);
  if (is_loader || IsJvm(file)) return HeldBy::kRoundedPointer;
  return file.IsCalled("fontconfig") ? HeldBy::kOffset : HeldBy::kPointer;
}

bool CodeFacts::MayMissBlocks() const {
  return FindFile([&](ObjectFile& file) { return tracer_.planner().Plan(file).may_miss_blocks; });
}

bool CodeFacts::UsesTimers() const {
  return FindFile([](ObjectFile& file) { return file.Imports("timer_create"); });
}

bool CodeFacts::HasGlibSlices() const { return FindFile(mlbpf::HasGlibSlices); }

std::string CodeFacts::RuntimeMemory() const {
  const ObjectFile* file = FindFile([](ObjectFile& one) { return !RuntimeMemoryOf(one).empty(); });
  return file == nullptr ? "" : RuntimeMemoryOf(*file);
}

// The symbol is three numbers: the field's bits, its count and its offset.
uint64_t CodeFacts::ThreadStateOffset() const {
  const ObjectFile* file = FindFile([](ObjectFile& one) { return one.Symbol(kThreadStateField); });
  if (file == nullptr) return 0;
  return file->NumberAt(file->Symbol(kThreadStateField)->address + 2 * sizeof(uint32_t),
                        sizeof(uint32_t));
}

std::function<std::string(uint64_t)> CodeFacts::GlobalNamer(Namer& namer) const {
  struct Segment {
    AddressRange range;
    uint64_t bias;
    OpenModule module;
  };
  std::vector<Segment> segments;
  for (const LoadedCode& loaded : process_.code().code()) {
    if (loaded.file == nullptr) continue;
    for (const LoadSegment& segment : loaded.file->summary().segments) {
      segments.push_back({InMemory(segment, loaded), loaded.bias, loaded.file->module()});
    }
  }
  return [segments, &namer](uint64_t address) -> std::string {
    const auto segment = std::ranges::find_if(
        segments, [&](const Segment& each) { return each.range.Contains(address); });
    if (segment == segments.end()) return "";
    const std::string& path = segment->module.path;
    const std::optional<DataSymbol> symbol =
        namer.NameData(segment->module.Borrow(), address - segment->bias).value_or(std::nullopt);
    if (!symbol) return absl::StrCat(FormatAddress(address - segment->bias), " in ", path);
    return absl::StrCat(symbol->name, symbol->offset ? absl::StrCat("+", symbol->offset) : "",
                        " in ", path);
  };
}

}  // namespace mlbpf
