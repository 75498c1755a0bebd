#include "heaps/resource_heap.h"

#include <algorithm>
#include <filesystem>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "heaps/heap.h"
#include "heaps/resource_spec.h"

namespace mlbpf {
namespace {

absl::Status Refusal(const HeapSpec& heap, const std::string& missing,
                     const std::vector<std::string>& candidates) {
  const std::string nearest = absl::StrJoin(NearestNames(missing, candidates), ", ");
  return WithHint(
      absl::NotFoundError(absl::StrCat("--resource ", heap.name, ": the program has no ", missing)),
      nearest.empty() ? "A stripped program keeps only the names that it exports"
                      : "The nearest names are: " + nearest);
}

absl::Status CheckResource(ProbeEngine& engine, const HeapSpec& heap) {
  const auto missing = std::ranges::find_if(heap.functions, [&](const TracedFunction& function) {
    return !engine.planner().HasFound(heap, function);
  });
  if (missing == heap.functions.end()) return absl::OkStatus();
  std::vector<const ObjectFile*> files;
  std::vector<std::string> file_names;
  for (const ObjectFile* file : engine.files().All()) {
    if (heap.library.empty() || file->IsCalled(heap.library)) files.push_back(file);
    file_names.push_back(std::filesystem::path(file->path()).filename());
  }
  if (files.empty() && !heap.library.empty()) return Refusal(heap, heap.library, file_names);

  std::vector<std::string> names;
  for (const ObjectFile* file : files) {
    if (!file->is_open()) continue;
    const auto more = engine.files().reader().ListFunctions(file->fd());
    if (more.ok()) names.insert(names.end(), more->begin(), more->end());
  }
  return Refusal(heap, missing->name, names);
}

class ResourceHeaps : public Heap {
 public:
  explicit ResourceHeaps(ProbeEngine& engine) : engine_(engine) {}

  // While an opening function has not been found, a handle that was never seen proves nothing.
  bool Explains(const BadRelease& release) const override {
    const std::vector<HeapSpec>& specs = engine_.options().heaps;
    const auto spec =
        std::ranges::find(specs, engine_.planner().HeapName(release.heap), &HeapSpec::name);
    if (release.kind != MemoryErrorKind::kInvalidFree || spec == specs.end() || spec->built_in)
      return false;
    return std::ranges::any_of(spec->functions, [&](const TracedFunction& function) {
      return function.role == abi::kAllocate && !engine_.planner().HasFound(*spec, function);
    });
  }

 private:
  ProbeEngine& engine_;
};

}  // namespace

HeapKind ResourceHeapKind() {
  return {.name = "resource", .make = [](const HeapContext& context) -> std::unique_ptr<Heap> {
            return std::make_unique<ResourceHeaps>(context.engine);
          }};
}

absl::Status CheckResourcesWereFound(ProbeEngine& engine) {
  for (const HeapSpec& heap : engine.options().heaps) {
    if (!heap.built_in) RETURN_IF_ERROR(CheckResource(engine, heap));
  }
  return absl::OkStatus();
}

}  // namespace mlbpf
