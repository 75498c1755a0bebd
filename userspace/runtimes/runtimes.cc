#include "runtimes/runtimes.h"

#include "model/runtime.h"
#include "runtimes/python.h"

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
  const char* name = "";
};

constexpr Runtime kRuntimes[] = {
    {kJvmSymbol, "the Java heap", kJava},
    {"node_module_register", "the JavaScript heap", kNode},
    {kPythonSymbol, "Python's arenas (PYTHONMALLOC=malloc turns them off)", kPython},
    {kAsanSymbol, kShadowMemory},
    {"__tsan_init", kShadowMemory},
    {"__msan_init", kShadowMemory},
};

}  // namespace

std::vector<std::string> RuntimeSymbols() {
  std::vector<std::string> symbols = {kLsanSymbol, kSliceSymbol, kGlib276Symbol};
  for (const Runtime& runtime : kRuntimes) symbols.emplace_back(runtime.symbol);
  for (std::string& symbol : PythonSymbols()) symbols.push_back(std::move(symbol));
  return symbols;
}

std::string RuntimeMemoryOf(const ObjectFile& file) {
  for (const Runtime& runtime : kRuntimes) {
    if (file.Symbol(runtime.symbol)) return runtime.memory;
  }
  return file.summary().written_in_go ? "the Go heap" : "";
}

RuntimeFile FindRuntime(const std::vector<LoadedCode>& code) {
  RuntimeFile found;
  for (const LoadedCode& loaded : code) {
    if (loaded.file == nullptr || (found.code != nullptr && !loaded.executable)) continue;
    if (loaded.file->summary().written_in_go) found = {kGo, &loaded};
    for (const Runtime& runtime : kRuntimes) {
      if (*runtime.name != '\0' && loaded.file->Symbol(runtime.symbol))
        found = {runtime.name, &loaded};
    }
  }
  return found;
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
