// Decodes the functions of a file.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "arch/instruction.h"
#include "arch/processor.h"
#include "base/address_range.h"
#include "base/status.h"
#include "bpf/abi.h"

namespace mlbpf {

inline constexpr uint64_t kStubBytes = kOnX86 ? 16 : 24;  // Of a PLT stub.

// The machine code of one file, by ELF address.
class Code {
 public:
  virtual ~Code() = default;

  virtual int word_size() const = 0;
  // Shorter than asked where the file ends.
  virtual std::string Bytes(AddressRange range) const = 0;
  virtual std::optional<AddressRange> FunctionAt(uint64_t address) const = 0;
  // The symbol that the loader puts in this slot of the global offset table, or "".
  virtual std::string ImportAt(uint64_t slot) = 0;
};

// All of the function around `inside`, which must be the start of one of its instructions.
absl::StatusOr<std::vector<Instruction>> DecodeFunction(const Code& code, uint64_t inside);

// The slot that a PLT stub at `address` jumps through, or 0.
uint64_t StubSlot(const Code& code, uint64_t address);

// The instruction that ends at `address`, if it is a plain store.
abi::Store StoreBefore(const Code& code, uint64_t address);

}  // namespace mlbpf
