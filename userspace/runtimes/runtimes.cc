#include "runtimes/runtimes.h"

namespace mlbpf {
namespace {

constexpr char kJvmSymbol[] = "JVM_GC";
constexpr char kPythonSymbol[] = "Py_Initialize";
constexpr char kAsanSymbol[] = "__asan_init";
constexpr char kLsanSymbol[] = "__lsan_init";
constexpr char kSliceSymbol[] = "g_slice_alloc";
constexpr char kGlib276Symbol[] = "g_string_free_and_steal";
constexpr char kShadowMemory[] = "the sanitizer's shadow memory";

struct Runtime {
  const char* symbol;
  const char* memory;
};

constexpr Runtime kRuntimes[] = {
    {kJvmSymbol, "the Java heap"},
    {"node_module_register", "the JavaScript heap"},
    {kPythonSymbol, "Python's arenas (PYTHONMALLOC=malloc turns them off)"},
    {kAsanSymbol, kShadowMemory},
    {"__tsan_init", kShadowMemory},
    {"__msan_init", kShadowMemory},
};

}  // namespace

std::vector<std::string> RuntimeSymbols() {
  std::vector<std::string> symbols = {kLsanSymbol, kSliceSymbol, kGlib276Symbol};
  for (const Runtime& runtime : kRuntimes) symbols.emplace_back(runtime.symbol);
  return symbols;
}

std::string RuntimeMemoryOf(const ObjectFile& file) {
  for (const Runtime& runtime : kRuntimes) {
    if (file.Symbol(runtime.symbol)) return runtime.memory;
  }
  return file.summary().written_in_go ? "the Go heap" : "";
}

bool IsJvm(const ObjectFile& file) { return file.Symbol(kJvmSymbol) != nullptr; }

bool IsCPython(const ObjectFile& file) { return file.Symbol(kPythonSymbol) != nullptr; }

std::string LeakSanitizerVariable(const ObjectFile& file) {
  return file.Symbol(kAsanSymbol) ? "ASAN_OPTIONS" : file.Symbol(kLsanSymbol) ? "LSAN_OPTIONS" : "";
}

bool HasGlibSlices(const ObjectFile& file) {
  return file.Symbol(kSliceSymbol) && !file.Symbol(kGlib276Symbol);
}

}  // namespace mlbpf
