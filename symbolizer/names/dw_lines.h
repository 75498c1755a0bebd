#pragma once

#include <elfutils/libdw.h>

#include <list>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "base/address_range.h"
#include "model/stack.h"
#include "symbolizer/elf/elf_image.h"
#include "symbolizer/names/split_unit.h"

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

  bool has_skeletons() const { return has_skeletons_; }
  // The path of the split unit that describes the address, the first time that unit is asked for.
  // Otherwise it is empty.
  std::string WantSplitUnit(uint64_t address);
  // Fails unless the file holds that unit.
  absl::Status AddSplitUnit(uint64_t address, int fd);

 private:
  struct Span {
    AddressRange range;
    Dwarf_Die die;
  };
  using Spans = std::vector<Span>;
  using DwarfHandle = std::unique_ptr<Dwarf, decltype(&dwarf_end)>;

  // `split` is the unit of the entry, if that is a split one.
  static void AddSpans(Dwarf_Die die, const SplitUnit* split, Spans& spans);
  static void AddFunctions(Dwarf_Die scope, const SplitUnit* split, int depth, Spans& spans);
  static void Sort(Spans& spans);
  static Dwarf_Die* Covering(Spans& spans, uint64_t address);
  Spans& FunctionsOf(Dwarf_Die& unit, const SplitUnit* split);

  const ElfImage& image_;
  std::list<std::string> inflated_;
  DwarfHandle shared_;
  DwarfHandle dwarf_;
  int version_ = 0;
  bool has_skeletons_ = false;
  Spans units_;
  std::map<Dwarf_Off, Spans> functions_;                         // By unit.
  std::map<Dwarf_Off, std::unique_ptr<SplitUnit>> split_units_;  // Null where none was found.
};

}  // namespace mlbpf
