#include "heaps/heap.h"

#include <algorithm>

namespace mlbpf {

// Each of these is in the file of its name.
HeapKind MallocHeapKind();
HeapKind MmapHeapKind();
HeapKind FdHeapKind();
HeapKind KernelHeapKind();
HeapKind PageHeapKind();
HeapKind ResourceHeapKind();
HeapKind ThreadHeapKind();

const std::vector<HeapKind>& HeapKinds() {
  static const std::vector<HeapKind> kKinds = {MallocHeapKind(), MmapHeapKind(), FdHeapKind(),
                                               KernelHeapKind(), PageHeapKind(), ResourceHeapKind(),
                                               ThreadHeapKind()};
  return kKinds;
}

void EnableHeap(const std::string& name, ProbeOptions& options, bool is_reported) {
  const HeapKind& kind = *std::ranges::find(HeapKinds(), name, &HeapKind::name);
  if (kind.enable != nullptr) kind.enable(options);
  if (kind.make_for_machine != nullptr) options.machine_heaps.insert(name);
  if (kind.spec == nullptr || std::ranges::count(options.heaps, name, &HeapSpec::name) > 0) return;
  options.heaps.emplace_back(kind.spec()).is_reported = is_reported;
}

}  // namespace mlbpf
