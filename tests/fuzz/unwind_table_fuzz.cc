// An ELF file, as capturing reads it.
#include <algorithm>

#include "symbolizer/elf/local_elf_reader.h"
#include "tests/fuzz/fuzz.h"
#include "tests/support/toolchain.h"

namespace mlbpf {

void Fuzz(const std::string& input) {
  const Fd file = test::FileInMemory(input);
  LocalElfReader reader;
  reader.Summarize(file.get(), {.names = {"malloc"}, .suffixes = {"free"}}).IgnoreError();
  reader.ReadImports(file.get()).IgnoreError();
  const UnwindTable table = reader.ReadUnwindTable(file.get()).value_or(UnwindTable());
  Require(std::ranges::is_sorted(table.rows, {}, &UnwindRow::address), "rows are by address");
  Require(table.rows.empty() || table.rows.back().rule == CfaRule::kUnknown, "the last row ends");
}

}  // namespace mlbpf
