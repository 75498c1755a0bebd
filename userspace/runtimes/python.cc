#include "runtimes/python.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "arch/processor.h"

namespace mlbpf {
namespace {

constexpr char kPyRuntime[] = "_PyRuntime";
constexpr char kPyVersion[] = "Py_Version";  // From 3.11 on.
constexpr char kPySince310[] = "Py_NewRef";
constexpr char kPyTypeType[] = "PyType_Type";
constexpr char kPyIntType[] = "PyLong_Type";
constexpr char kPyTracesObjects[] =
    "_Py_ForgetReference";  // Up to 3.12, that makes each object longer.
constexpr const char* kPyEval[] = {"_PyEval_EvalFrameDefault", "_PyEval_EvalFrameDefault.cold"};
constexpr int kOldestPython = 10;
constexpr int kFirstWithTable = 13;

// From 3.10 on. `interpreters` counts from _PyRuntime here. From 3.13 on, _PyRuntime starts with a
// table of offsets, and most fields here say where in that table each is.
// clang-format off
constexpr abi::PythonLayout kPythonLayouts[] = {
    {.interpreters = 32, .next_interpreter = 0, .first_thread = 8, .next_thread = 8, .thread_id = 176,
     .c_frame = 48, .frame = 24, .previous = 24, .code = 32, .position = 96,
     .file = 104, .name = 112, .lines = 120, .first_line = 40},
    {.interpreters = 40, .next_interpreter = 0, .first_thread = 16, .next_thread = 8, .thread_id = 152,
     .c_frame = 56, .frame = 8, .previous = 48, .code = 32, .position = 56, .mark = 68,
     .file = 112, .name = 120, .lines = 136, .first_line = 72, .instructions = 184},
    {.interpreters = 40, .next_interpreter = 0, .first_thread = 72, .next_thread = 8, .thread_id = 136,
     .c_frame = 56, .frame = 0, .previous = 8, .code = 0, .position = 56, .mark = 70,
     .file = 112, .name = 120, .lines = 136, .first_line = 68, .instructions = 192},
    {.interpreters = 40, .next_interpreter = 64, .first_thread = 72, .next_thread = 168, .thread_id = 192,
     .frame = 184, .previous = 232, .code = 240, .position = 248, .mark = 264,
     .file = 280, .name = 288, .lines = 304, .first_line = 312, .instructions = 344},
    {.interpreters = 40, .next_interpreter = 64, .first_thread = 72, .next_thread = 192, .thread_id = 216,
     .frame = 208, .previous = 256, .code = 264, .position = 272, .mark = 288,
     .file = 320, .name = 328, .lines = 344, .first_line = 352, .instructions = 384},
    {.interpreters = 40, .next_interpreter = 64, .first_thread = 72, .next_thread = 192, .thread_id = 240,
     .frame = 208, .previous = 320, .code = 328, .position = 336, .mark = 352,
     .file = 384, .name = 392, .lines = 408, .first_line = 416, .instructions = 448},
};
// clang-format on

// False for a free-threaded build, and if the table is not there.
bool ReadOffsetTable(const ObjectFile& file, uint64_t table, abi::PythonLayout& layout) {
  constexpr uint64_t kFreeThreaded = 16;
  if (file.InitialBytes({table, table + 8}) != "xdebugpy" ||
      file.NumberAt(table + kFreeThreaded, 8) != 0)
    return false;
  layout.interpreters = file.NumberAt(table + layout.interpreters, 8);
  for (__u16* field :
       {&layout.next_interpreter, &layout.first_thread, &layout.next_thread, &layout.thread_id,
        &layout.frame, &layout.previous, &layout.code, &layout.position, &layout.mark, &layout.file,
        &layout.name, &layout.lines, &layout.first_line, &layout.instructions}) {
    *field = file.NumberAt(table + *field, 2);
  }
  return true;
}

absl::Status UnknownPython(const std::string& which) {
  return absl::UnimplementedError(
      absl::StrCat("mlbpf does not know ", which, ", so its stacks have only native frames"));
}

absl::StatusOr<PythonBuild> ReadPythonBuild(const ObjectFile& file, uint64_t bias) {
  constexpr uint64_t kReleaseCandidate = 0xc0;
  const auto address_of = [&](const char* name) {
    const ElfSymbol* symbol = file.Symbol(name);
    return symbol == nullptr ? 0 : symbol->address;
  };
  if (!file.Symbol(kPySince310) || !file.Symbol(kPyRuntime) || !file.Symbol(kPyEval[0]))
    return UnknownPython("this version of Python");
  if (file.word_size() != 8 || kOnMips) return UnknownPython("Python on this processor");
  const uint64_t version =
      file.Symbol(kPyVersion) ? file.NumberAt(address_of(kPyVersion), 4) : 0x030a00f0;
  PythonBuild build = {.minor = static_cast<uint8_t>(version >> 16),
                       .type_type = bias + address_of(kPyTypeType),
                       .module = file.id(),
                       .bias = bias};
  const std::string name = absl::StrCat("Python ", version >> 24, ".", build.minor);
  const size_t index = build.minor - kOldestPython;
  if (version >> 24 != 3 || index >= std::size(kPythonLayouts)) return UnknownPython(name);
  abi::PythonLayout& layout = build.layout = kPythonLayouts[index];
  if ((version & 0xff) < kReleaseCandidate ||
      (build.minor < kFirstWithTable ? file.Symbol(kPyTracesObjects) != nullptr
                                     : !ReadOffsetTable(file, address_of(kPyRuntime), layout)))
    return UnknownPython("this early, tracing or free-threaded build of " + name);

  layout.interpreters += bias + address_of(kPyRuntime);
  layout.frame_bytes =
      std::max({layout.previous, layout.code, layout.position, layout.mark}) / 8 * 8 + 8;
  layout.code_bytes =
      std::max({layout.file, layout.name, layout.lines, layout.first_line}) / 8 * 8 + 8;
  layout.least_shim = build.minor >= 12 ? 3 : 0;
  layout.ascii_header = build.minor >= 12 ? 40 : 48;
  layout.wide_header = build.minor >= 12 ? 16 : 24;
  for (const char* part : kPyEval) {
    if (const ElfSymbol* symbol = file.Symbol(part))
      build.eval.push_back({symbol->address, symbol->address + symbol->size});
  }
  return build;
}

}  // namespace

std::vector<std::string> PythonSymbols() {
  return {kPyRuntime, kPyVersion,       kPySince310, kPyTypeType,
          kPyIntType, kPyTracesObjects, kPyEval[0],  kPyEval[1]};
}

absl::StatusOr<PythonBuild> FindPython(const std::vector<LoadedCode>& code) {
  const auto loaded = std::ranges::find_if(
      code, [](const LoadedCode& one) { return one.file && one.file->Symbol(kPyTypeType); });
  if (loaded == code.end()) return absl::NotFoundError("it has no Python");
  return ReadPythonBuild(*loaded->file, loaded->bias);
}

uint64_t FindPythonIntType(const std::vector<LoadedCode>& code) {
  for (const LoadedCode& loaded : code) {
    const ElfSymbol* type = loaded.file ? loaded.file->Symbol(kPyIntType) : nullptr;
    if (type != nullptr && loaded.file->word_size() == 8) return loaded.bias + type->address;
  }
  return 0;
}

}  // namespace mlbpf
