// The symbol tables of an ELF file.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "symbolizer/elf/elf_image.h"
#include "symbolizer/elf/elf_reader.h"

namespace mlbpf {

struct DefinedSymbol {
  std::string_view name;  // Points into the image. Without its version.
  uint64_t address = 0;
  uint64_t size = 0;
  uint8_t type = STT_FUNC;  // Or STT_OBJECT or STT_GNU_IFUNC.
  bool global = false;
  bool superseded = false;  // An old version, kept for programs that were linked against it.
};

// Those of .dynsym, then those of .symtab, so that many come twice.
std::vector<DefinedSymbol> ReadDefinedSymbols(const ElfImage& image);

// Those of the .symtab of an ELF file that lies in memory.
std::vector<DefinedSymbol> ReadSymbolTable(std::string& file);

std::vector<ImportSlot> ReadImportSlots(const ElfImage& image);

}  // namespace mlbpf
