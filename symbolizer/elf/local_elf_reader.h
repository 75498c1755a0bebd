#pragma once

#include "symbolizer/elf/elf_reader.h"

namespace mlbpf {

// Parses in the calling process. With privileges and other users' files, use ConfinedSymbolizer
// instead.
class LocalElfReader : public ElfReader {
 public:
  absl::StatusOr<ElfSummary> Summarize(int fd, const SymbolQuery& query) override;
  absl::StatusOr<UnwindTable> ReadUnwindTable(int fd) override;
  absl::StatusOr<std::vector<ImportSlot>> ReadImports(int fd) override;
  absl::StatusOr<std::vector<std::string>> ListFunctions(int fd) override;
};

}  // namespace mlbpf
