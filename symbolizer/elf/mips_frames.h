// Unwind tables for MIPS, where C code has no .eh_frame. Each function gets one row, read from its
// prologue, which holds at every call that it makes.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "symbolizer/elf/elf_image.h"
#include "symbolizer/elf/unwind_table.h"

namespace mlbpf {

UnwindTable ReadMipsFrames(const ElfImage& image);

// `code` lies at `address`. `starts` are ascending addresses of functions. A prologue that follows
// the body of a function starts another, since even .pdr leaves out some start-up code.
void AppendMipsFrames(std::span<const uint32_t> code, uint64_t address,
                      std::span<const uint64_t> starts, bool all_starts, UnwindTable& table);

}  // namespace mlbpf
