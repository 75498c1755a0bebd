#include "symbolizer/elf/go_table.h"

#include <algorithm>
#include <cstring>

namespace mlbpf {
namespace {

constexpr uint32_t kGo118 = 0xfffffff0;
constexpr uint32_t kGo120 = 0xfffffff1;
// The words of the header.
enum GoPart { kGoCount, kGoText = 2, kGoNames, kGoUnits, kGoFiles, kGoValues, kGoFunctions };
// The fields of a function's record.
enum GoField { kGoName = 4, kGoSp = 16, kGoFile = 20, kGoLine = 24, kGoTables = 28, kGoUnit = 32 };
constexpr uint64_t kGoInlineIndex = 2;
constexpr uint64_t kGoInlineTree = 3;
constexpr uint64_t kGoNothing = UINT32_MAX;
constexpr size_t kLongestGoName = 1024;
constexpr size_t kDeepestGoInlining = 32;

uint64_t GoNumber(std::string_view bytes, uint64_t position, size_t size) {
  uint64_t number = 0;
  if (position < bytes.size() && size <= bytes.size() - position)
    std::memcpy(&number, &bytes[position], size);
  return number;
}

std::string_view BytesFrom(const ElfImage& image, uint64_t address) {
  const Elf_Data* data = image.DataAt(address, ELF_T_BYTE);
  return data ? std::string_view(static_cast<const char*>(data->d_buf), data->d_size) : "";
}

// These run a function on another stack, and leave the frame pointer leading to the first.
bool SwitchesGoStacks(const std::string& name) {
  return name == "runtime.asmcgocall" || name == "runtime.systemstack";
}

bool StartsGoStack(const std::string& name) {
  return name == "runtime.goexit" || name == "runtime.mstart" || name == "runtime.rt0_go" ||
         name == "runtime.mcall" || name == "runtime.morestack";
}

}  // namespace

// An external linker merges the table of a position-independent program into .data.rel.ro.
std::optional<GoTable> GoTable::Find(const ElfImage& image) {
  if (image.word_size() != 8 || image.Section(".go.buildinfo") == nullptr) return std::nullopt;
  for (const char* name : {".gopclntab", ".data.rel.ro.gopclntab", ".data.rel.ro"}) {
    const ElfSection* section = image.Section(name);
    const std::string_view bytes = section ? BytesFrom(image, section->header.sh_addr) : "";
    for (size_t start = 0; start < bytes.size(); start += 8) {
      const uint64_t magic = GoNumber(bytes, start, 6);
      if ((magic != kGo118 && magic != kGo120) || GoNumber(bytes, start + 7, 1) != 8) continue;
      GoTable table(bytes.substr(start));
      table.functions_ = table.Part(kGoCount);
      table.text_ = table.Part(kGoText);
      if (table.functions_ == 0 || table.functions_ > table.bytes_.size() / 48) continue;
      table.ReadModuleData(image, section->header.sh_addr + start);
      return table.text_ == 0 ? std::nullopt : std::optional(table);
    }
  }
  return std::nullopt;
}

// The runtime's record of the program starts with the table's address and that of its names. The
// field for the functions' data has moved from version to version.
void GoTable::ReadModuleData(const ElfImage& image, uint64_t table_address) {
  constexpr uint64_t kTextField = 176, kFirstDataField = 304, kLastDataField = 368;
  const uint64_t first_words[] = {table_address, table_address + Part(kGoNames)};
  const std::string_view file = image.bytes();
  const size_t record =
      file.rfind({reinterpret_cast<const char*>(first_words), sizeof first_words});
  if (record == file.npos) return;
  text_ = GoNumber(file, record + kTextField, 8);
  for (uint64_t field = kFirstDataField; field <= kLastDataField; field += 8) {
    function_data_ = BytesFrom(image, GoNumber(file, record + field, 8));
    if (NamesInlinedCalls()) return;
  }
  function_data_ = "";
}

bool GoTable::NamesInlinedCalls() const {
  constexpr uint64_t kFunctionsTried = 200;
  int named = 0;
  for (uint64_t index = 0; index < std::min(functions_, kFunctionsTried); ++index) {
    const Function function = FunctionNumber(index);
    if (InlineIndexTable(function) == 0) continue;
    if (!InlinedCall(function, 0)) return false;
    ++named;
  }
  return named > 0;
}

uint64_t GoTable::Number(uint64_t position, size_t size) const {
  return GoNumber(bytes_, position, size);
}

std::string GoTable::Text(uint64_t position) const {
  const std::string_view text =
      bytes_.substr(std::min<uint64_t>(position, bytes_.size()), kLongestGoName);
  return std::string(text.substr(0, text.find('\0')));
}

bool GoTable::is_from_1_20() const { return Number(0) == kGo120; }

GoTable::Function GoTable::FunctionNumber(uint64_t index) const {
  const uint64_t entry = Part(kGoFunctions) + 8 * index;
  return {{text_ + Number(entry), text_ + Number(entry + 8)},
          Part(kGoFunctions) + Number(entry + 4)};
}

std::string GoTable::NameOf(const Function& function) const {
  return Text(Part(kGoNames) + Number(function.record + kGoName));
}

// A table is pairs of varints: the change of the value in zigzag form, and the length of the
// stretch.
void GoTable::ForEachValue(const Function& function, uint64_t table,
                           absl::FunctionRef<bool(AddressRange, int64_t)> visit) const {
  uint64_t position = Part(kGoValues) + table;
  const auto next = [&] {
    uint64_t number = 0;
    for (int shift = 0; shift < 32; shift += 7) {
      const uint64_t byte = Number(position++, 1);
      number |= (byte & 0x7f) << shift;
      if (byte < 0x80) break;
    }
    return number;
  };
  int64_t value = -1;
  for (uint64_t start = function.code.start; table != 0 && start < function.code.end;) {
    const auto change = static_cast<int64_t>(next());
    if (change == 0 && start != function.code.start) return;
    value += change % 2 == 0 ? change / 2 : -(change + 1) / 2;
    const uint64_t end = start + next() * Number(6, 1);
    if (end <= start || !visit({start, end}, value)) return;
    start = end;
  }
}

int64_t GoTable::ValueAt(const Function& function, uint64_t table, uint64_t address) const {
  int64_t found = -1;
  ForEachValue(function, table, [&](AddressRange code, int64_t value) {
    if (code.Contains(address)) found = value;
    return code.end <= address;
  });
  return found;
}

GoTable::Call GoTable::PlaceAt(const Function& function, uint64_t address) const {
  const int64_t file = ValueAt(function, Number(function.record + kGoFile), address);
  const int64_t line = ValueAt(function, Number(function.record + kGoLine), address);
  if (file < 0 || line < 0) return {};
  const uint64_t name = Number(Part(kGoUnits) + 4 * (Number(function.record + kGoUnit) + file));
  return {"", Text(Part(kGoFiles) + name), static_cast<uint32_t>(line)};
}

// The positions of a function's further tables follow its record, and then those of its data.
uint64_t GoTable::InlineIndexTable(const Function& function) const {
  if (Number(function.record + kGoTables) <= kGoInlineIndex) return 0;
  return Number(function.record + (is_from_1_20() ? 44 : 40) + 4 * kGoInlineIndex);
}

std::optional<std::pair<std::string, uint64_t>> GoTable::InlinedCall(const Function& function,
                                                                     int64_t index) const {
  const uint64_t end = function.record + (is_from_1_20() ? 44 : 40);
  const uint64_t tree = Number(end + 4 * (Number(function.record + kGoTables) + kGoInlineTree));
  if (Number(end - 1, 1) <= kGoInlineTree || tree == kGoNothing) return std::nullopt;
  const uint64_t fields = tree + (is_from_1_20() ? 16 * index + 4 : 20 * index + 12);
  const uint64_t name = GoNumber(function_data_, fields, 4);
  const uint64_t caller = function.code.start + GoNumber(function_data_, fields + 4, 4);
  const bool starts_a_name = name != 0 && Number(Part(kGoNames) + name - 1, 1) == 0 &&
                             Part(kGoNames) + name < Part(kGoUnits);
  if (!starts_a_name || !function.code.Contains(caller)) return std::nullopt;
  return std::pair(Text(Part(kGoNames) + name), caller);
}

std::vector<GoTable::Call> GoTable::CallsAt(uint64_t address) const {
  uint64_t low = 0;
  for (uint64_t high = functions_; high - low > 1;) {
    const uint64_t middle = (low + high) / 2;
    FunctionNumber(middle).code.start <= address ? low = middle : high = middle;
  }
  const Function function = FunctionNumber(low);
  if (!function.code.Contains(address)) return {};
  std::vector<Call> calls;
  while (true) {
    Call& call = calls.emplace_back(PlaceAt(function, address));
    const int64_t index = ValueAt(function, InlineIndexTable(function), address);
    const auto inlined = index < 0 || calls.size() == kDeepestGoInlining
                             ? std::nullopt
                             : InlinedCall(function, index);
    if (inlined) {
      std::tie(call.function, address) = *inlined;
      continue;
    }
    // The line of a call that has no name would be taken for one of this function.
    if (index >= 0) call = {};
    call.function = NameOf(function);
    return calls;
  }
}

// A function with a frame saves the frame pointer right below its return address.
void GoTable::AddUnwindRows(UnwindTable& table) const {
  const AddressRange text = {FunctionNumber(0).code.start, FunctionNumber(functions_ - 1).code.end};
  if (text.end <= text.start) return;
  std::vector<UnwindRow> rows;
  for (const UnwindRow& row : table.rows) {
    if (row.address < text.start) rows.push_back(row);
  }
  uint64_t done = text.start;
  // Functions share tables, so a small file could describe very many rows.
  for (uint64_t index = 0; index < functions_ && rows.size() < table.rows.size() + bytes_.size();
       ++index) {
    const Function function = FunctionNumber(index);
    if (function.code.start < done || function.code.end < function.code.start ||
        function.code.end > text.end)
      break;
    done = function.code.end;
    const std::string name = NameOf(function);
    if (SwitchesGoStacks(name) || StartsGoStack(name)) {
      AppendRow(rows, function.code.start,
                MakeRow(StartsGoStack(name) ? CfaRule::kOutermost : CfaRule::kChain, 0));
      continue;
    }
    AppendRow(rows, function.code.start, {});
    ForEachValue(function, Number(function.record + kGoSp), [&](AddressRange code, int64_t size) {
      AppendRow(
          rows, code.start,
          size < 0 ? UnwindRow() : MakeRow(CfaRule::kStackPointer, size + 8, size == 0 ? 0 : -16));
      return true;
    });
  }
  AppendRow(rows, text.end, {});
  for (const UnwindRow& row : table.rows) {
    if (row.address >= text.end) AppendRow(rows, row.address, row);
  }
  table.rows = std::move(rows);
}

}  // namespace mlbpf
