#include "inventory/root_table.h"

#include <algorithm>

#include "symbolizer/elf/elf_reader.h"

namespace mlbpf {

RootTable::RootTable(const std::vector<LoadedFile>& files, Symbolizer& symbolizer)
    : symbolizer_(symbolizer) {
  for (const LoadedFile& file : files) {
    for (const LoadSegment& segment : file.segments) {
      if (segment.writable)
        data_[file.bias + segment.range.end] = {file.bias + segment.range.start, &file};
    }
  }
}

const Variable* RootTable::VariableAt(const LoadedFile& file, uint64_t address) {
  const auto [entry, is_new] = variables_.try_emplace(&file);
  std::vector<Variable>& variables = entry->second;
  if (is_new) variables = symbolizer_.ListVariables(file.module.Borrow()).value_or(variables);
  const auto after = std::ranges::upper_bound(variables, address, {}, &Variable::address);
  return after != variables.begin() && address - after[-1].address < after[-1].size ? &after[-1]
                                                                                    : nullptr;
}

RootNumber RootTable::RootAt(const Region& region, uint64_t address) {
  // Past this many, only a large array can be the cause, and its words share roots.
  constexpr size_t kManyRoots = 1 << 16;
  constexpr uint64_t kSharedBytes = 1024;
  if (last_range_.Contains(address)) return last_;
  const auto data = data_.upper_bound(address);
  if (data == data_.end() || address < data->second.first) {
    last_range_ = {
        address, std::min(region.range.end, data == data_.end() ? UINT64_MAX : data->second.first)};
    return last_ = RootOf(region.kind, region.name);
  }
  const LoadedFile& file = *data->second.second;
  Root root = {RootRank::kVariable, "", &file, address - file.bias};
  last_range_ = {address, address + (roots_.size() < kManyRoots ? 1 : kSharedBytes)};
  if (const Variable* variable = VariableAt(file, root.address)) {
    root = {RootRank::kVariable, variable->name, &file, variable->address};
    last_range_.end = file.bias + variable->address + variable->size;
  }
  roots_.push_back(std::move(root));
  return last_ = roots_.size() - 1;
}

RootNumber RootTable::RootOf(RootKind kind, const std::string& name) {
  Root root = {RootRank::kThread, name};
  if (kind == RootKind::kGlobal) {
    root.rank = RootRank::kVariable;
  } else if (kind == RootKind::kMapping || kind == RootKind::kUntrackedHeap) {
    root = {RootRank::kOther, "other memory"};
  }
  const auto [entry, is_new] = by_name_.try_emplace(root.name, roots_.size());
  if (is_new) roots_.push_back(std::move(root));
  return entry->second;
}

}  // namespace mlbpf
