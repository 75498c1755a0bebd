// Numbers the roots that point to blocks: variables, threads, and the rest of the memory.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "base/address_range.h"
#include "inventory/loaded_files.h"
#include "model/symbolizer.h"
#include "scan/roots.h"

namespace mlbpf {

using RootNumber = uint32_t;

// Pointers from the later ones are often stale or passing, so they count only for what the earlier
// ones do not reach.
enum class RootRank : uint8_t { kVariable, kThread, kOther };

struct Root {
  RootRank rank{};
  std::string name;  // A variable's is still mangled, and empty if it has no symbol.
  const LoadedFile* file = nullptr;
  uint64_t address = 0;  // Within that file.
};

class RootTable {
 public:
  RootTable(const std::vector<LoadedFile>& files, Symbolizer& symbolizer);

  // Words come in ascending order. Without a symbol, each word of a file's data is a root of its
  // own.
  RootNumber RootAt(const Region& region, uint64_t address);
  RootNumber RootOf(RootKind kind, const std::string& name);

  size_t size() const { return roots_.size(); }
  const Root& operator[](RootNumber root) const { return roots_[root]; }

 private:
  const Variable* VariableAt(const LoadedFile& file, uint64_t address);

  Symbolizer& symbolizer_;
  std::map<uint64_t, std::pair<uint64_t, const LoadedFile*>> data_;  // Start and file, by end.
  std::map<const LoadedFile*, std::vector<Variable>> variables_;
  std::vector<Root> roots_;
  std::map<std::string, RootNumber> by_name_;
  // The last root that was given, and the addresses for which it stands.
  AddressRange last_range_;
  RootNumber last_ = 0;
};

}  // namespace mlbpf
