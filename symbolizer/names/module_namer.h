#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "base/fd.h"
#include "symbolizer/elf/elf_image.h"
#include "symbolizer/elf/go_table.h"
#include "symbolizer/names/allocator_calls.h"
#include "symbolizer/names/bfd_lines.h"
#include "symbolizer/names/dw_lines.h"
#include "symbolizer/names/protocol.h"
#include "symbolizer/names/symbol_index.h"

namespace mlbpf {

// Names addresses in one executable or library. Open it, offer it the files that it wants for as
// long as they can be found, then ask. Lives in the child.
class ModuleNamer {
 public:
  absl::StatusOr<std::optional<WantedFile>> Open(Fd module);
  // Fails unless this is the file that was last wanted.
  absl::StatusOr<std::optional<WantedFile>> Offer(Fd candidate);

  // The split units that those addresses need. Each is asked for once.
  std::vector<WantedUnit> WantSplitUnits(const std::vector<uint64_t>& addresses);
  absl::Status OfferSplitUnit(uint64_t address, int candidate);

  std::vector<Location> NameCode(uint64_t address);
  std::optional<DataSymbol> NameData(uint64_t address);
  std::vector<Variable> ListVariables();

 private:
  struct File {
    Fd fd;
    std::unique_ptr<ElfImage> image;
  };

  static absl::StatusOr<File> Parse(Fd fd);
  const File& dwarf_file() const { return debug_.image ? debug_ : module_; }
  absl::StatusOr<std::optional<WantedFile>> WantNext();
  void IndexSymbols();
  void OpenLines();

  File module_;
  File debug_;
  File shared_;
  std::optional<WantedFile> wanted_;
  uint32_t wanted_crc_ = 0;
  bool refers_to_shared_ = false;

  std::string mini_debug_info_;  // The names of symbols point into it.
  std::optional<SymbolIndex> functions_;
  std::optional<SymbolIndex> variables_;
  std::optional<AllocatorCalls> calls_;
  std::optional<DwLines> dw_;
  std::optional<BfdLines> bfd_;
  std::optional<GoTable> go_;
};

}  // namespace mlbpf
