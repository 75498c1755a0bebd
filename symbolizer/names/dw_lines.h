#pragma once

#include <elfutils/libdw.h>

#include <map>
#include <memory>
#include <vector>

#include "base/address_range.h"
#include "model/stack.h"
#include "symbolizer/elf/elf_image.h"

namespace mlbpf {

// Functions, files and lines from DWARF, by libdw. A unit is read when an address in it is asked
// for.
class DwLines {
 public:
  // `shared` is the file that dwz has moved common entries to, or null. Both must outlive this.
  DwLines(const ElfImage& image, const ElfImage* shared);

  // The newest DWARF version among the units that have code; 0 if there is none.
  int version() const { return version_; }

  // Innermost first, with names still mangled. Empty if the address has no debug information.
  std::vector<Location> Find(uint64_t address);

 private:
  struct Span {
    AddressRange range;
    Dwarf_Die die;
  };
  using Spans = std::vector<Span>;
  using DwarfHandle = std::unique_ptr<Dwarf, decltype(&dwarf_end)>;

  static void AddSpans(Dwarf_Die die, Spans& spans);
  static void AddFunctions(Dwarf_Die scope, int depth, Spans& spans);
  static void Sort(Spans& spans);
  static Dwarf_Die* Covering(Spans& spans, uint64_t address);
  Spans& FunctionsOf(Dwarf_Die& unit);

  DwarfHandle shared_;
  DwarfHandle dwarf_;
  int version_ = 0;
  Spans units_;
  std::map<Dwarf_Off, Spans> functions_;  // By unit.
};

}  // namespace mlbpf
