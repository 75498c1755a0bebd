#pragma once

#include "symbolizer/elf/elf_image.h"
#include "symbolizer/elf/unwind_table.h"

namespace mlbpf {

// Reduces an x86 or arm64 file's .eh_frame. What is missing or damaged becomes a gap.
absl::StatusOr<UnwindTable> ReadEhFrame(const ElfImage& image);

}  // namespace mlbpf
