// An inventory as the JSON report has it.
#pragma once

#include "absl/functional/function_ref.h"
#include "base/json_text.h"
#include "model/block.h"
#include "model/inventory.h"

namespace mlbpf {

inline ApiJson AmountJson(const Amount& amount) {
  return {{"blocks", amount.blocks}, {"bytes", amount.bytes}};
}
ApiJson VerdictsJson(const Verdicts& verdicts);

// `position` gives the place of a site in the report.
ApiJson InventoryJson(const Inventory& inventory, absl::FunctionRef<ApiJson(SiteId)> position);

}  // namespace mlbpf
