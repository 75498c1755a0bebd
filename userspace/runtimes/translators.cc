#include "runtimes/translators.h"

#include <fnmatch.h>

#include <filesystem>

namespace mlbpf {
namespace {

struct TranslatorFile {
  const char* translator;
  const char* pattern;
};

// The ELF reader knows valgrind's tools and qemu-user by their contents, under any name.
constexpr TranslatorFile kTranslatorFiles[] = {
    {"valgrind", "vgpreload_core-*"},
    {"DynamoRIO", "libdynamorio.so*"},
    {"Pin", "pinbin"},
    {"Pin", "libpinvm.so*"},
    {"Box86", "box86"},
    {"Box64", "box64"},
    {"FEX", "FEX"},
    {"FEX", "FEXInterpreter"},
    {"FEX", "FEXLoader"},
    {"Rosetta", "rosetta"},
    {"QBDI", "libQBDI.so*"},
};

}  // namespace

std::string FindTranslator(const std::vector<LoadedCode>& code) {
  for (const LoadedCode& loaded : code) {
    if (loaded.file == nullptr) continue;
    if (!loaded.file->summary().translator.empty()) return loaded.file->summary().translator;
    const std::string name = std::filesystem::path(loaded.file->path()).filename();
    for (const auto& [translator, pattern] : kTranslatorFiles) {
      if (fnmatch(pattern, name.c_str(), 0) == 0) return translator;
    }
  }
  return "";
}

}  // namespace mlbpf
