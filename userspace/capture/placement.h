// Where in a function its probes go. A probe inside an instruction would corrupt the target, so
// every address comes from decoding a whole function, from its start to exactly its end.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "base/address_range.h"
#include "base/status.h"
#include "bpf/abi.h"

namespace mlbpf {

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

struct EntryNeeds {
  std::vector<int> arguments;  // From 1. They must still be readable at the probe.
  bool stack_untouched =
      false;              // A return trampoline needs the return address where the call left it.
  int null_argument = 0;  // Calls in which this one is zero need not be seen.
};

struct EntrySite {
  uint64_t address = 0;
  uint16_t stack_moved = 0;
  std::map<int, uint8_t> operands;  // By argument, as abi::Probe encodes them.
  bool emulated = false;
};

// The first instruction that the kernel emulates and that each call passes exactly once with its
// arguments intact. Failing that, the function's first.
EntrySite PlaceEntry(const Code& code, uint64_t function, const EntryNeeds& needs);

// For MIPS (see lanes.h): the first, second or a later instruction that each call passes with its
// arguments intact. None is a branch or in the delay slot of one.
std::optional<EntrySite> PlaceEntryInLane(const Code& code, uint64_t function,
                                          const EntryNeeds& needs, int lane);

// Where the function leads if it is nothing but a jump, and otherwise the function itself.
uint64_t SkipLeadingJump(const Code& code, uint64_t function);

// The instruction that ends at `address`, if it is a plain store.
abi::Store StoreBefore(const Code& code, uint64_t address);

// Every way out of a function, and out of those that it jumps to within the file.
struct Exits {
  std::set<uint64_t> returns;
  std::set<uint64_t> unknown_jumps;
  // Jumps through the global offset table, with the symbol: "" if it has none.
  std::map<uint64_t, std::string> import_jumps;
  bool makes_calls = false;
};

// Jumps to `covered` functions are not followed.
absl::StatusOr<Exits> FindExits(Code& code, uint64_t function, const std::set<uint64_t>& covered);

// The instructions in `text` that follow a call to one of `functions`, or to the import `name`.
std::set<uint64_t> FindReturnAddresses(Code& code, AddressRange text,
                                       const std::set<uint64_t>& functions,
                                       const std::string& name);

}  // namespace mlbpf
