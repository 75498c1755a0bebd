// The compressed parts of an ELF file that libelf 0.188 cannot read.
#pragma once

#include <list>
#include <string>
#include <string_view>

#include "symbolizer/elf/elf_image.h"

namespace mlbpf {

// From now on libelf gives these bytes for the section. They must outlive its use.
void ReplaceContents(const ElfSection& section, std::string_view bytes);

// Inflates the debug sections that zstd has compressed. The result holds their bytes.
std::list<std::string> InflateZstdSections(const ElfImage& image);

// The ELF file in .gnu_debugdata, which has the symbols that were stripped. Empty if there is none.
std::string InflateMiniDebugInfo(const ElfImage& image);

}  // namespace mlbpf
