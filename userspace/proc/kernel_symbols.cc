#include "proc/kernel_symbols.h"

#include <algorithm>

#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"

namespace mlbpf {

absl::StatusOr<KernelSymbols> KernelSymbols::Parse(absl::string_view text) {
  KernelSymbols table;
  // "ffffffff81000000 T _stext", with "\t[ext4]" behind a module's.
  for (const absl::string_view line : absl::StrSplit(text, '\n')) {
    const std::vector<absl::string_view> words = absl::StrSplit(line, absl::ByAnyChar(" \t"));
    uint64_t address = 0;
    if (words.size() < 3 || !absl::SimpleHexAtoi(words[0], &address) || address == 0) continue;
    if (words[1] != "t" && words[1] != "T" && words[1] != "w" && words[1] != "W") continue;
    const std::string module(words.size() > 3 ? words[3] : "[kernel]");
    if (table.modules_.empty() || table.modules_.back().first != module) {
      table.modules_.emplace_back(module, address);
    }
    table.modules_.back().second = std::min(table.modules_.back().second, address);
    // A clone, such as "f.constprop.0", goes by its function's name.
    table.symbols_.push_back(
        {address, std::string(words[2].substr(0, words[2].find('.'))), table.modules_.size() - 1});
  }
  if (table.symbols_.empty()) {
    return WithHint(absl::PermissionDeniedError("/proc/kallsyms hides the kernel's addresses"),
                    "It needs CAP_SYSLOG, and kernel.kptr_restrict below 2");
  }
  std::ranges::stable_sort(table.symbols_, {}, &Symbol::address);
  return table;
}

KernelSymbols::Place KernelSymbols::Find(uint64_t return_address) const {
  // Code that is further than this from any symbol came after they were read.
  constexpr uint64_t kLargestFunction = 64 << 10;
  const auto after = std::ranges::lower_bound(symbols_, return_address, {}, &Symbol::address);
  if (after == symbols_.begin() || return_address - after[-1].address > kLargestFunction) {
    return {.module = "[unknown]"};
  }
  const auto& [module, start] = modules_[after[-1].module];
  return {after[-1].name, module, return_address - start};
}

}  // namespace mlbpf
