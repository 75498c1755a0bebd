// Machine code, as the unwinder for MIPS and the decoders of the boards read it.
#include <algorithm>
#include <cstring>

#include "arch/fixed_width_decoders.h"
#include "symbolizer/elf/mips_frames.h"
#include "tests/fuzz/fuzz.h"

namespace mlbpf {

void Fuzz(const std::string& input) {
  constexpr uint64_t kStarts[] = {0x1000, 0x1040};
  std::vector<uint32_t> words(input.size() / 4);
  if (!words.empty()) std::memcpy(words.data(), input.data(), 4 * words.size());
  for (const bool all_starts : {false, true}) {
    UnwindTable table;
    AppendMipsFrames(words, kStarts[0], kStarts, all_starts, table);
    Require(std::ranges::is_sorted(table.rows, {}, &UnwindRow::address), "rows are by address");
    for (const UnwindRow& row : table.rows) {
      if (row.rule != CfaRule::kStackPointer && row.rule != CfaRule::kFramePointer) continue;
      Require(row.cfa_offset > 0 && row.link_offset < 0, "the return address is in the frame");
    }
  }
  for (const auto decode : {DecodeMips, DecodeArm64}) {
    Require(decode(input, kStarts[0]).size() == words.size(), "each word is an instruction");
  }
}

}  // namespace mlbpf
