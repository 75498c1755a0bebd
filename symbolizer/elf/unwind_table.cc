#include "symbolizer/elf/unwind_table.h"

#include <algorithm>

namespace mlbpf {

UnwindRow UnwindTable::RowAt(uint64_t address) const {
  const auto after = std::ranges::upper_bound(rows, address, {}, &UnwindRow::address);
  return after == rows.begin() ? UnwindRow() : *std::prev(after);
}

uint64_t UnwindTable::SavedSlotsAt(uint64_t address) const {
  const auto after = std::ranges::upper_bound(functions, address, {}, &AddressRange::start);
  const size_t index = after - functions.begin() - 1;
  return index < saved_slots.size() && functions[index].Contains(address) ? saved_slots[index]
                                                                          : kUnknownSlots;
}

UnwindRow MakeRow(CfaRule rule, std::optional<int64_t> cfa_offset, int64_t fp_offset,
                  int64_t link_offset) {
  if (!cfa_offset) return {};
  const UnwindRow row = {0, static_cast<int32_t>(*cfa_offset), rule,
                         static_cast<int16_t>(fp_offset), static_cast<int16_t>(link_offset)};
  const bool fits =
      row.cfa_offset == *cfa_offset && row.fp_offset == fp_offset && row.link_offset == link_offset;
  return fits ? row : UnwindRow();
}

void AppendRow(std::vector<UnwindRow>& rows, uint64_t address, UnwindRow row) {
  if (!rows.empty() && rows.back().address == address) rows.pop_back();
  if (!rows.empty()) {
    row.address = rows.back().address;
    if (row == rows.back()) return;
  }
  row.address = address;
  rows.push_back(row);
}

}  // namespace mlbpf
