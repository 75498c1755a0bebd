// The texts of --resource and --when.
#include "heaps/resource_spec.h"
#include "probes/condition.h"
#include "tests/fuzz/fuzz.h"

namespace mlbpf {

void Fuzz(const std::string& input) {
  const absl::StatusOr<HeapSpec> heap = ParseResourceSpec(input);
  Require(!heap.ok() || !heap->name.empty(), "a resource has a name");
  const absl::StatusOr<abi::Condition> condition = ParseCondition(input, 1 << input.size() % 4);
  Require(!condition.ok() || condition->count <= abi::kMaxClauses, "its clauses fit");
}

}  // namespace mlbpf
