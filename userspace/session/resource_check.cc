#include "session/resource_check.h"

#include <algorithm>
#include <filesystem>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "capture/resource_spec.h"

namespace mlbpf {
namespace {

absl::Status Refusal(const Heap& heap, const std::string& missing,
                     const std::vector<std::string>& candidates) {
  const std::string nearest = absl::StrJoin(NearestNames(missing, candidates), ", ");
  return WithHint(
      absl::NotFoundError(absl::StrCat("--resource ", heap.name, ": the program has no ", missing)),
      nearest.empty() ? "A stripped program keeps only the names that it exports"
                      : "The nearest names are: " + nearest);
}

absl::Status CheckResource(Tracer& tracer, const Heap& heap) {
  const auto missing = std::ranges::find_if(heap.functions, [&](const TracedFunction& function) {
    return !tracer.planner().HasFound(heap, function);
  });
  if (missing == heap.functions.end()) return absl::OkStatus();
  std::vector<const ObjectFile*> files;
  std::vector<std::string> file_names;
  for (const ObjectFile* file : tracer.files().All()) {
    if (heap.library.empty() || file->IsCalled(heap.library)) files.push_back(file);
    file_names.push_back(std::filesystem::path(file->path()).filename());
  }
  if (files.empty() && !heap.library.empty()) return Refusal(heap, heap.library, file_names);

  std::vector<std::string> names;
  for (const ObjectFile* file : files) {
    if (!file->is_open()) continue;
    const auto more = tracer.files().reader().ListFunctions(file->fd());
    if (more.ok()) names.insert(names.end(), more->begin(), more->end());
  }
  return Refusal(heap, missing->name, names);
}

}  // namespace

bool LacksAnOpenFunction(Tracer& tracer, const std::string& heap_name) {
  const std::vector<Heap>& heaps = tracer.options().heaps;
  const auto heap = std::ranges::find(heaps, heap_name, &Heap::name);
  if (heap == heaps.end() || heap->built_in) return false;
  return std::ranges::any_of(heap->functions, [&](const TracedFunction& function) {
    return function.role == abi::kAllocate && !tracer.planner().HasFound(*heap, function);
  });
}

absl::Status CheckResourcesWereFound(Tracer& tracer) {
  for (const Heap& heap : tracer.options().heaps) {
    if (!heap.built_in) RETURN_IF_ERROR(CheckResource(tracer, heap));
  }
  return absl::OkStatus();
}

}  // namespace mlbpf
