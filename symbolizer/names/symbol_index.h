#pragma once

#include <string_view>
#include <vector>

#include "symbolizer/elf/symbols.h"

namespace mlbpf {

// Finds symbols by address. libbfd's search ignores sizes, so in a stripped library it gives each
// static function the name of the exported one before it.
class SymbolIndex {
 public:
  explicit SymbolIndex(std::vector<DefinedSymbol> symbols);

  // Of the symbols that cover `address`, the one that a programmer would know: "strdup" rather than
  // "__GI___strdup". `expected` breaks ties. Null if there is none.
  const DefinedSymbol* Find(uint64_t address, std::string_view expected = "") const;
  const std::vector<DefinedSymbol>& symbols() const { return symbols_; }

 private:
  std::vector<DefinedSymbol> symbols_;  // By address.
};

}  // namespace mlbpf
