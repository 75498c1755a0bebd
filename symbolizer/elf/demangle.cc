#include "symbolizer/elf/demangle.h"

#include <algorithm>
#include <cstdlib>
#include <memory>

#include "absl/strings/str_replace.h"

// Or libiberty declares a basename that conflicts with glibc's.
#define HAVE_DECL_BASENAME 1
#include <libiberty/demangle.h>

namespace mlbpf {
namespace {

constexpr size_t kMaxNameLength = 2048;

std::string DemangleWith(std::string_view symbol, int options) {
  const std::string mangled(symbol);
  const std::unique_ptr<char, decltype(&free)> name(
      cplus_demangle(mangled.c_str(), options | DMGL_AUTO | DMGL_ANSI), free);
  return name ? name.get() : mangled;
}

}  // namespace

std::string_view WithoutCloneSuffix(std::string_view symbol) {
  for (const std::string_view suffix :
       {".cold", ".part.", ".isra.", ".constprop.", ".lto_priv.", ".localalias", ".llvm."}) {
    const size_t start = symbol.find(suffix);
    if (start == symbol.npos || start == 0) continue;
    // Rust writes "::" as "..", and Go has "main.coldStart".
    const std::string_view rest = symbol.substr(start + suffix.size());
    const bool whole_word = suffix.ends_with('.') || rest.empty() || rest.starts_with('.');
    if (whole_word && symbol[start - 1] != '.') symbol = symbol.substr(0, start);
  }
  return symbol;
}

std::string Demangle(std::string_view symbol) {
  std::string name = DemangleWith(symbol, DMGL_PARAMS);
  if (name.size() > kMaxNameLength) name.replace(kMaxNameLength, name.npos, "...");
  return name;
}

std::string SourceName(std::string_view symbol) {
  return absl::StrReplaceAll(DemangleWith(symbol, DMGL_NO_OPTS),
                             {{"[abi:cxx11]", ""}, {"(anonymous namespace)::", ""}});
}

}  // namespace mlbpf
