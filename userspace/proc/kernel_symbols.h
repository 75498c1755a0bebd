// The kernel's functions, from /proc/kallsyms.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "absl/strings/string_view.h"
#include "base/status.h"

namespace mlbpf {

class KernelSymbols {
 public:
  struct Place {
    std::string function;  // Empty if unknown.
    std::string module;    // Such as "[kernel]" or "[ext4]".
    uint64_t offset = 0;   // From the module's first function, so it tells nothing of the layout.
  };

  // Fails where the kernel hides its addresses.
  static absl::StatusOr<KernelSymbols> Parse(absl::string_view text);

  Place Find(uint64_t return_address) const;

 private:
  struct Symbol {
    uint64_t address;
    std::string name;
    size_t module;
  };

  std::vector<Symbol> symbols_;                            // By address.
  std::vector<std::pair<std::string, uint64_t>> modules_;  // Each with its lowest address.
};

}  // namespace mlbpf
