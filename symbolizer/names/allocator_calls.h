// Tells which of the allocator's functions a call instruction leads to. A stack begins at the
// allocator's caller, but valgrind's rules and reports begin with that function.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>

#include "symbolizer/elf/elf_image.h"
#include "symbolizer/names/symbol_index.h"

namespace mlbpf {

class AllocatorCalls {
 public:
  // Both must outlive it.
  AllocatorCalls(const ElfImage& image, const SymbolIndex& functions);

  // The mangled name. It is empty for any other function, for a call through a variable, and on
  // processors other than x86-64 and arm64.
  std::string CalledBefore(uint64_t return_address) const;

 private:
  // These are little-endian.
  std::optional<uint32_t> WordAt(uint64_t address) const;
  std::string CalledOnX86(uint64_t return_address) const;
  std::string CalledOnArm64(uint64_t return_address) const;
  std::string ImportAt(uint64_t slot) const;
  std::string FunctionAt(uint64_t address) const;

  const ElfImage& image_;
  const SymbolIndex& functions_;
  std::map<uint64_t, std::string> imports_;  // By their slots in the global offset table.
};

}  // namespace mlbpf
