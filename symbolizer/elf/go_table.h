// The table by which a Go program names and unwinds its own stacks, .gopclntab. Stripping keeps it.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/functional/function_ref.h"
#include "base/address_range.h"
#include "symbolizer/elf/elf_image.h"
#include "symbolizer/elf/unwind_table.h"

namespace mlbpf {

class GoTable {
 public:
  struct Call {
    std::string function;
    std::string file;
    uint32_t line = 0;
  };

  // Absent unless the file has such a table from Go 1.18 or later. The image must outlive it.
  static std::optional<GoTable> Find(const ElfImage& image);

  // Innermost first; all but the last were inlined. Empty if the address is not in Go code.
  std::vector<Call> CallsAt(uint64_t address) const;
  // Puts the rules for Go's code on x86-64 in the place of what the table has for it.
  void AddUnwindRows(UnwindTable& table) const;

 private:
  // A function's record, by its position in the table.
  struct Function {
    AddressRange code;
    uint64_t record = 0;
  };

  explicit GoTable(std::string_view bytes) : bytes_(bytes) {}

  // What lies outside the table gives 0, or nothing.
  uint64_t Number(uint64_t position, size_t size = 4) const;
  std::string Text(uint64_t position) const;
  uint64_t Part(int index) const { return Number(8 + 8 * index, 8); }

  bool is_from_1_20() const;
  Function FunctionNumber(uint64_t index) const;
  std::string NameOf(const Function& function) const;
  // Visits each stretch of the code with its value in one of the function's tables, while that
  // gives true.
  void ForEachValue(const Function& function, uint64_t table,
                    absl::FunctionRef<bool(AddressRange, int64_t)> visit) const;
  int64_t ValueAt(const Function& function, uint64_t table, uint64_t address) const;
  Call PlaceAt(const Function& function, uint64_t address) const;
  uint64_t InlineIndexTable(const Function& function) const;
  // The name of an inlined call, and the address that stands for it in its caller.
  std::optional<std::pair<std::string, uint64_t>> InlinedCall(const Function& function,
                                                              int64_t index) const;
  void ReadModuleData(const ElfImage& image, uint64_t table_address);
  bool NamesInlinedCalls() const;

  std::string_view bytes_;
  uint64_t functions_ = 0;
  uint64_t text_ = 0;
  std::string_view function_data_;  // The trees of inlined calls lie here.
};

}  // namespace mlbpf
