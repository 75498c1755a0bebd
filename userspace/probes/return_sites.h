// Chooses where to see functions return on x86, where a probe on `ret` is single-stepped.
//
// Often the result is known some instructions earlier, at a jump that the kernel emulates:
//
//       mov  rax, [rdx + rdi*8]
//       test al, 15
//       jne  corrupted      <- if it is not taken, the result is in rax, and the return address
//       ...                    is 24 bytes up the stack
//       add  rsp, 16
//       pop  rbx
//       ret
//
// Every path to a `ret` must pass a site. The cheapest such set is a minimum cut of the flow graph.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "probes/function_exits.h"

namespace mlbpf {

// How a call will end, as it is known before some instruction has run.
struct Ending {
  std::optional<Register> result = abi::kRegResult;  // None: the result is zero.
  Register frame = abi::kRegSp;  // The return address is `distance` bytes above this register.
  int distance = 0;
  uint8_t zeroed = 0;  // As abi::Probe has it. Only with LateStores::kOutsideBlock.

  bool operator==(const Ending&) const = default;
};

struct ReturnSite {
  uint64_t address = 0;
  Ending ending;
  uint8_t condition = abi::kAlways;  // On a branch: when it takes the way that leads to `ending`.
  bool emulated = false;
  double frequency = 0;  // A guess, in hits for each call of malloc.
};

struct ReturningFunction {
  const FunctionExits* exits = nullptr;
  uint64_t address = 0;
  uint64_t entry_probe = 0;  // No site may come before it.
  double calls = 1;          // A guess at how often it is called, with 1 for malloc.
};

// What a function may still write to memory after its site.
enum class LateStores {
  kAny,
  kOutsideBlock,  // Into the block itself it may only write zeroes, which are noted.
  kNone,
};

// Gives the busiest site last. `probe_price` is what one more site is worth, in traps for each call
// of malloc.
std::vector<ReturnSite> PlaceReturns(const std::vector<ReturningFunction>& functions,
                                     LateStores stores, double probe_price);

}  // namespace mlbpf
