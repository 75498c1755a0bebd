// Where in a function its probes go. A probe inside an instruction would corrupt the target, so
// every address comes from decoding a function from its start, and where its end is known, exactly
// to that.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "arch/code.h"
#include "arch/instruction.h"
#include "base/address_range.h"
#include "base/status.h"
#include "bpf/abi.h"

namespace mlbpf {

struct EntryNeeds {
  std::vector<int> arguments;  // From 1. They must still be readable at the probe.
  // A return trampoline needs the return address where the call left it.
  bool stack_untouched = false;
  // Another tool's uretprobe acts on every process that traps at its instruction, whichever pid it
  // was meant for. None can be on an instruction behind the first push.
  bool prefers_moved_stack = false;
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

// For MIPS (see mips_probe_slots.h): the first, second or a later instruction that each call passes
// with its arguments intact. None is a branch or in the delay slot of one.
std::optional<EntrySite> PlaceMipsEntry(const Code& code, uint64_t function,
                                        const EntryNeeds& needs, int mips_slot);

// Where the function leads if it is nothing but a jump, and otherwise the function itself.
uint64_t SkipLeadingJump(const Code& code, uint64_t function);

// The instructions in `text` that follow a call to one of `functions`, or to the import `name`.
std::set<uint64_t> FindReturnAddresses(Code& code, AddressRange text,
                                       const std::set<uint64_t>& functions,
                                       const std::string& name);

}  // namespace mlbpf
