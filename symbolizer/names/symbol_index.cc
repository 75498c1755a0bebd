#include "symbolizer/names/symbol_index.h"

#include <algorithm>
#include <span>
#include <tuple>

#include "symbolizer/elf/demangle.h"

namespace mlbpf {
namespace {

// Lower is better.
auto Rank(const DefinedSymbol& symbol, std::string_view expected) {
  const std::string_view name = WithoutCloneSuffix(symbol.name);
  const bool internal = name.starts_with('_') && !name.starts_with("_Z") && !name.starts_with("_R");
  return std::tuple(symbol.superseded, internal, internal && !symbol.global, name != expected,
                    !symbol.global, name.size(), name);
}

}  // namespace

SymbolIndex::SymbolIndex(std::vector<DefinedSymbol> symbols) : symbols_(std::move(symbols)) {
  std::erase_if(symbols_, [](const DefinedSymbol& symbol) { return symbol.size == 0; });
  std::ranges::sort(symbols_, {}, &DefinedSymbol::address);
}

const DefinedSymbol* SymbolIndex::Find(uint64_t address, std::string_view expected) const {
  const auto after = std::ranges::upper_bound(symbols_, address, {}, &DefinedSymbol::address);
  if (after == symbols_.begin()) return nullptr;
  const DefinedSymbol* best = nullptr;
  const auto first =
      std::ranges::lower_bound(symbols_, std::prev(after)->address, {}, &DefinedSymbol::address);
  for (const DefinedSymbol& symbol : std::span(first, after)) {
    if (address - symbol.address >= symbol.size) continue;
    if (best == nullptr || Rank(symbol, expected) < Rank(*best, expected)) best = &symbol;
  }
  return best;
}

}  // namespace mlbpf
