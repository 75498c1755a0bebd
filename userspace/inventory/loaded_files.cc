#include "inventory/loaded_files.h"

#include <algorithm>
#include <set>
#include <utility>

#include "allocators/allocator.h"
#include "runtimes/runtimes.h"
#include "target/libc_symbols.h"
#include "target/raw_stack.h"

namespace mlbpf {

SymbolQuery InventorySymbols() {
  SymbolQuery query = {.names = RuntimeSymbols()};
  query.names.insert(query.names.end(), {kThreadStateField, kLibcStart, kLoaderHook});
  for (const Allocator& allocator : Allocators()) {
    for (const std::vector<std::string>& group : allocator.signature) {
      query.names.insert(query.names.end(), group.begin(), group.end());
    }
  }
  return query;
}

LoadedFiles DescribeFiles(const std::vector<LoadedCode>& code) {
  LoadedFiles found = {.runtime = FindRuntime(code).name,
                       .python = FindPython(code),
                       .python_int_type = FindPythonIntType(code),
                       .thread_state_offset = ThreadStateOffset(code)};
  std::set<std::pair<ModuleId, uint64_t>> seen;
  for (const LoadedCode& loaded : code) {
    if (loaded.file == nullptr || !seen.emplace(loaded.file->id(), loaded.bias).second) continue;
    ObjectFile& file = *loaded.file;
    found.files.push_back(
        {file.module(), loaded.bias, file.summary().segments,
         !file.summary().soname.empty() && (file.Symbol(kLibcStart) || file.Symbol(kLoaderHook) ||
                                            file.summary().soname.starts_with("ld"))});
    if (found.runtime_memory.empty()) found.runtime_memory = RuntimeMemoryOf(file);
    found.uses_offsets |= file.IsCalled("fontconfig");
    found.uses_timers |= file.Imports("timer_create");
    found.uses_epoll |= file.Imports("epoll_ctl");
    for (const Allocator& allocator : Allocators()) {
      if (allocator.library.empty() || IsCPython(file) ||
          std::ranges::count(found.allocators, allocator.name) != 0)
        continue;
      if (HasSignature(file, allocator, "", /*must_be_global=*/false))
        found.allocators.push_back(allocator.name);
    }
  }
  return found;
}

}  // namespace mlbpf
