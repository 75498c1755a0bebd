#include "session/resource_check.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "capture/resource_spec.h"

namespace mlbpf {
namespace {

absl::Status Refusal(const Heap& heap, const std::string& missing,
                     const std::vector<std::string>& candidates) {
  const std::string nearest = absl::StrJoin(NearestNames(missing, candidates), ", ");
  return WithHint(absl::InvalidArgumentError(
                      absl::StrCat("--resource ", heap.name, ": the program has no ", missing)),
                  nearest.empty() ? "A stripped program keeps only the names that it exports"
                                  : "The nearest names are: " + nearest);
}

absl::Status CheckResource(Tracer& tracer, const Heap& heap) {
  std::vector<ObjectFile*> files;
  std::vector<std::string> file_names;
  for (const std::unique_ptr<ObjectFile>& file : tracer.files().all()) {
    if (heap.library.empty() || file->IsCalled(heap.library)) files.push_back(file.get());
    file_names.push_back(file->path().substr(file->path().rfind('/') + 1));
  }
  if (files.empty()) return Refusal(heap, heap.library, file_names);

  for (const TracedFunction& function : heap.functions) {
    if (std::ranges::any_of(files, [&](ObjectFile* file) {
          return tracer.planner().Plan(*file).functions.contains(function.name);
        })) {
      continue;
    }
    std::vector<std::string> names;
    for (const ObjectFile* file : files) {
      const auto more = tracer.files().reader().ListFunctions(file->fd());
      if (more.ok()) names.insert(names.end(), more->begin(), more->end());
    }
    return Refusal(heap, function.name, names);
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status CheckResourcesWereFound(Tracer& tracer) {
  for (const Heap& heap : tracer.options().heaps) {
    if (!heap.built_in) RETURN_IF_ERROR(CheckResource(tracer, heap));
  }
  return absl::OkStatus();
}

}  // namespace mlbpf
