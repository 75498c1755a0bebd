// The texts of --resource and --when.
#include "capture/condition.h"
#include "capture/resource_spec.h"
#include "tests/fuzz/fuzz.h"

namespace mlbpf {

void Fuzz(const std::string& input) {
  const absl::StatusOr<Heap> heap = ParseResourceSpec(input);
  Require(!heap.ok() || !heap->name.empty(), "a resource has a name");
  const absl::StatusOr<abi::Condition> condition = ParseCondition(input, 1 << input.size() % 4);
  Require(!condition.ok() || condition->count <= abi::kMaxClauses, "its clauses fit");
}

}  // namespace mlbpf
