#include <algorithm>

#include "symbolizer/elf/go_table.h"
#include "tests/fuzz/fuzz.h"
#include "tests/support/toolchain.h"

namespace mlbpf {

void Fuzz(const std::string& input) {
  const Fd file = test::FileInMemory(input);
  const absl::StatusOr<std::unique_ptr<ElfImage>> image = ElfImage::Open(file.get());
  const std::optional<GoTable> go = image.ok() ? GoTable::Find(**image) : std::nullopt;
  if (!go) return;
  UnwindTable table;
  go->AddUnwindRows(table);
  Require(std::ranges::is_sorted(table.rows, {}, &UnwindRow::address), "rows are by address");
  for (const UnwindRow& row : table.rows)
    Require(go->CallsAt(row.address).size() <= 32, "inlining ends");
}

}  // namespace mlbpf
