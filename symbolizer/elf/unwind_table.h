// Call-frame information, reduced to what finds the caller: the frame's address (CFA), the return
// address and the caller's frame pointer.
#pragma once

#include <cstdint>
#include <optional>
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
  kChain,  // The caller's fp and the return address are at fp, which may be on another stack.
};

// Holds from `address` up to the next row.
struct UnwindRow {
  uint64_t address = 0;
  int32_t cfa_offset : 24 = 0;
  CfaRule rule : 8 = CfaRule::kUnknown;
  int16_t fp_offset = 0;  // The caller's fp is at CFA + fp_offset. 0: it is still in the register.
  // The same for the link register. x86 has none: its return address is the word below the CFA.
  int16_t link_offset = 0;

  bool operator==(const UnwindRow&) const = default;
};

struct UnwindTable {
  // By address. Neighbours differ, and a kUnknown row starts each gap and follows the last
  // function.
  std::vector<UnwindRow> rows;
  // By address: the extent of each function that has an entry, also in a stripped file.
  std::vector<AddressRange> functions;
  // Beside those: bit N is set if the function keeps a register of its caller N + 1 words below its
  // CFA. All are set where that is not known. Only files that may hold glibc for x86 have this.
  std::vector<uint64_t> saved_slots;

  UnwindRow RowAt(uint64_t address) const;
  uint64_t SavedSlotsAt(uint64_t address) const;
};

inline constexpr uint64_t kUnknownSlots = UINT64_MAX;

// A row whose offsets do not fit is an unknown one.
UnwindRow MakeRow(CfaRule rule, std::optional<int64_t> cfa_offset, int64_t fp_offset = 0,
                  int64_t link_offset = 0);
// Makes `row` hold from `address` on. It replaces one at the same address.
void AppendRow(std::vector<UnwindRow>& rows, uint64_t address, UnwindRow row);

}  // namespace mlbpf
