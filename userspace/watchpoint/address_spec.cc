#include "watchpoint/address_spec.h"

#include <algorithm>
#include <bit>
#include <set>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "base/units.h"

namespace mlbpf {
namespace {

absl::StatusOr<uint64_t> ParseAddressNumber(absl::string_view text) {
  uint64_t number = 0;
  if (absl::StartsWithIgnoreCase(text, "0x") ? absl::SimpleHexAtoi(text, &number)
                                             : absl::SimpleAtoi(text, &number)) {
    return number;
  }
  return WithHint(absl::InvalidArgumentError(absl::StrCat("'", text, "' is not a number")),
                  "An address is like 0x55d0c2a4f2a0, g_total or g_table+16");
}

// "billing::total" as the Itanium ABI writes it, with external and with internal linkage.
std::vector<std::string> SymbolNamesOf(const std::string& variable) {
  const std::vector<std::string> parts = absl::StrSplit(variable, "::");
  std::string scope;
  for (size_t i = 0; i + 1 < parts.size(); ++i) absl::StrAppend(&scope, parts[i].size(), parts[i]);
  const std::string last = absl::StrCat(parts.back().size(), parts.back());
  const std::string unnamed = absl::StrCat("_ZN", scope, "12_GLOBAL__N_1");
  std::vector<std::string> names = {variable, unnamed + last + "E", unnamed + "L" + last + "E"};
  if (scope.empty()) {
    names.push_back("_ZL" + last);
  } else {
    for (const char* linkage : {"", "L"})
      names.push_back(absl::StrCat("_ZN", scope, linkage, last, "E"));
  }
  return names;
}

// The executable comes first, because it holds the copy of a library's variable that all use.
absl::StatusOr<AddressRange> FindVariable(const std::string& name, const CodeMap& code) {
  const std::vector<std::string> names = SymbolNamesOf(name);
  std::vector<LoadedCode> files = code.code();
  std::stable_partition(files.begin(), files.end(), std::mem_fn(&LoadedCode::executable));
  for (const LoadedCode& loaded : files) {
    if (loaded.file == nullptr) continue;
    loaded.file->LookUpMore({.names = names});
    std::set<std::pair<uint64_t, uint64_t>> found;
    for (const ElfSymbol& symbol : loaded.file->summary().symbols) {
      if (std::ranges::count(names, symbol.name) == 0) continue;
      if (symbol.function)
        return absl::InvalidArgumentError(name + " is a function, not a variable");
      found.emplace(loaded.bias + symbol.address, symbol.size);
    }
    if (found.size() == 1) {
      return AddressRange{found.begin()->first, found.begin()->first + found.begin()->second};
    }
    if (found.empty()) continue;
    std::vector<std::string> addresses;
    for (const auto& [address, size] : found) addresses.push_back(FormatAddress(address));
    return WithHint(
        absl::InvalidArgumentError(loaded.file->path() + " has several variables called " + name),
        "Give the address of one: " + absl::StrJoin(addresses, ", "));
  }
  return WithHint(
      absl::InvalidArgumentError("unknown symbol: none of its files has a variable " + name),
      "A stripped file names only what it exports, and a thread's own variables have no "
      "one address. Give the address instead");
}

}  // namespace

absl::StatusOr<WordPlace> LocateWord(const std::string& spec, std::optional<int> size,
                                     const CodeMap& code, int word_size) {
  const std::pair<std::string, std::string> parts = absl::StrSplit(spec, absl::MaxSplits('+', 1));
  uint64_t offset = 0;
  if (absl::StrContains(spec, '+')) {
    ASSIGN_OR_RETURN(offset, ParseAddressNumber(parts.second));
  }
  WordPlace place;
  if (parts.first.empty() || absl::ascii_isdigit(parts.first.front())) {
    ASSIGN_OR_RETURN(place.address, ParseAddressNumber(parts.first));
  } else {
    ASSIGN_OR_RETURN(const AddressRange variable, FindVariable(parts.first, code));
    place.address = variable.start;
    if (!size && offset == 0 && variable.size() <= 8 && std::has_single_bit(variable.size())) {
      size = variable.size();
    }
  }
  place.address += offset;
  place.size = size.value_or(place.address % word_size == 0 ? word_size : 4);
  if (place.address % place.size == 0) return place;
  return WithHint(
      absl::InvalidArgumentError(absl::StrCat(FormatAddress(place.address), " is not aligned to ",
                                              FormatCount(place.size, "byte"))),
      absl::StrCat("A watchpoint must be. Watch less with: --size ",
                   place.address & -place.address));
}

}  // namespace mlbpf
