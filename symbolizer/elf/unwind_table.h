// Call-frame information, reduced to what finds the caller: the frame's address (CFA), the return
// address, which is the word below the CFA, and the caller's frame pointer.
#pragma once

#include <cstdint>
#include <vector>

#include "base/address_range.h"

namespace mlbpf {

enum class CfaRule : uint8_t {
  kUnknown,       // No information, or a rule that cannot be expressed. The stack is cut here.
  kOutermost,     // The return address is undefined: _start, or a thread's first frame.
  kStackPointer,  // CFA = sp + cfa_offset
  kFramePointer,  // CFA = fp + cfa_offset
  kRealigned,     // CFA = *(fp + cfa_offset), and the caller's fp = *fp
  kPlt,           // CFA = sp + one word, or two words where pc % 16 >= cfa_offset
  kSignal,        // The interrupted sp is at sp + cfa_offset, inside the kernel's sigcontext.
};

// Holds from `address` up to the next row.
struct UnwindRow {
  uint64_t address = 0;
  int32_t cfa_offset = 0;
  int16_t fp_offset = 0;  // The caller's fp is at CFA + fp_offset. 0: it is still in the register.
  CfaRule rule = CfaRule::kUnknown;

  bool operator==(const UnwindRow&) const = default;
};

struct UnwindTable {
  // By address. Neighbours differ, and a kUnknown row starts each gap and follows the last
  // function.
  std::vector<UnwindRow> rows;
  // By address: the extent of each function that has an entry, also in a stripped file.
  std::vector<AddressRange> functions;
};

}  // namespace mlbpf
